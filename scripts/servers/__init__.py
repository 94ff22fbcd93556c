"""Real servers on loopback, without Docker or root, for the demos, the tests and the benchmark."""
