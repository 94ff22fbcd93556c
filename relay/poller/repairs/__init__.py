"""The commands that an operator runs beside the relay: `republish`, `resume` and `set-aside`."""
