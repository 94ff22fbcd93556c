"""Finds the records that cannot be applied, keeps them, and retries them."""
