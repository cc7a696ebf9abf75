"""Simulated lesions in a real scan."""

from ctsieve.phantoms.insertion.cases import insert_lesions

__all__ = ["insert_lesions"]
