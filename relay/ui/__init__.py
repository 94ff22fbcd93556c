"""`relay ui`: a live, read-only page."""
