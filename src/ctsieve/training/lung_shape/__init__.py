"""Training the network that knows what lungs look like."""
