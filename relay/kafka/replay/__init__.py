"""Copies records from one topic to another, as a source on the publishing loop."""
