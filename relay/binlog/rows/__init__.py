"""Decodes table maps and row images."""
