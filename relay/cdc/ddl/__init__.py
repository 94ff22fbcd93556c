"""Reads DDL statements, and works out what each does to a table's rows."""
