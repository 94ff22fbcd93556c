"""Changes that foreign keys make without a trace in the binlog."""
