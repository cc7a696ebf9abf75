"""Synthetic scans with known lesions, for the demo, for tests and for trying a task."""

from ctsieve.phantoms.cases import make_phantom, write_phantoms

__all__ = ["make_phantom", "write_phantoms"]
