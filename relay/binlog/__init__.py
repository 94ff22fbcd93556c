"""Binlog bytes in, row changes out."""
