"""Compares a mirror with its source."""
