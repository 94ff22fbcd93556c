"""The replication protocol: the connection, its packets, and the layout of events."""
