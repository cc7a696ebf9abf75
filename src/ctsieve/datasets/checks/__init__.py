"""What a scan or a data set is, and what would spoil training on it."""

from ctsieve.datasets.checks.cases import check_case
from ctsieve.datasets.checks.datasets import check_dataset

__all__ = ["check_case", "check_dataset"]
