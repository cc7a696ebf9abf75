"""Every command and its Python call, on a small and a large input, beside a baseline."""
