"""Tier one: search regions, classical detectors and the learned proposer."""
