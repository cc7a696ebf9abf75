"""Outline a lesion and measure it. docs/measurements.md describes the method."""

from ctsieve.measure.measurement import Measurement, measure

__all__ = ["Measurement", "measure"]
