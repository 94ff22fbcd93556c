"""Reads existing rows in chunks, and merges them with the stream."""
