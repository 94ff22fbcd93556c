"""One module for each command, and `main`, which loads only the one that runs."""
