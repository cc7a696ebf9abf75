"""Tier ones that need no training."""

from ctsieve.candidates.classical.detect import DETECTORS, detect_candidates

__all__ = ["DETECTORS", "detect_candidates"]
