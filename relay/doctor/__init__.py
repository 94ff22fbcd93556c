"""Checks what a command needs, and says how to fix what is missing. It changes nothing."""
