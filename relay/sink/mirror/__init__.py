"""Keeps a table equal to each captured one."""
