"""Tables, columns, row changes and generations as plain values. Nothing here does I/O."""
