"""Cross-validate several recipes on one data set, and report on them."""

from ctsieve.study.cross_validation import run_study
from ctsieve.study.results import Outcome, Study

__all__ = ["Outcome", "Study", "run_study"]
