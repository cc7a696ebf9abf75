"""These tests make whole runs, with the runs' own fixtures."""

from tests.batch.conftest import ctsieve, model, nodules, read

__all__ = ["ctsieve", "model", "nodules", "read"]
