"""Synthetic scans with known lesions, for the demo, for tests and for trying a task."""

from ctsieve.phantoms.cases import make_phantom, write_phantoms
from ctsieve.phantoms.insertion import insert_lesions

__all__ = ["insert_lesions", "make_phantom", "write_phantoms"]
