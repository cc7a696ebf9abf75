"""Tier ones that need no training. docs/detectors.md describes them."""

from ctsieve.candidates.classical.detect import DETECTORS, detect_candidates

__all__ = ["DETECTORS", "detect_candidates"]
