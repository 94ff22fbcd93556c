"""Applies events through the user's function, or to a table of each aggregate's latest."""
