"""Fit both tiers. Only this package imports torch."""

from ctsieve.core.errors import require_extra

require_extra("train", "torch", "onnx", "sklearn")
