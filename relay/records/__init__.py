"""Schemas, column codecs and the envelope. No I/O."""
