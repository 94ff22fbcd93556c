"""Development tools: local servers, demos and the benchmark. None of this ships in the wheel."""
