"""Keeps each table's generation, in the schema topic."""
