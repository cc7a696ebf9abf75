"""What a scan or a data set is, and what would spoil training on it."""

from ctsieve.checks.cases import check_case
from ctsieve.checks.datasets import check_dataset

__all__ = ["check_case", "check_dataset"]
