"""Score marks against annotations, and compare detectors."""

from ctsieve.evaluation.comparison import Comparison
from ctsieve.evaluation.roc import roc_auc
from ctsieve.evaluation.summary import Evaluation

__all__ = ["Comparison", "Evaluation", "roc_auc"]
