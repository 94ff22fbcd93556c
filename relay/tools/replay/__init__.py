"""`relay replay`: copies records from one topic to another, exactly once."""
