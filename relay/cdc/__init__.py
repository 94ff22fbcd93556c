"""Change capture: the stream, snapshots and table generations."""
