"""What the commands share: options, variables, output, and the frame around a service."""
