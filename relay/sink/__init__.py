"""Applies topics to a MySQL database."""
