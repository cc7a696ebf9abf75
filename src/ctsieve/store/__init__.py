"""One way to store: atomic writes, content keys, owned folders and versioned records."""
