"""What the same inputs cost without ctsieve. Each is a module, so that it imports only its own."""
