"""MySQL connections and checks."""
