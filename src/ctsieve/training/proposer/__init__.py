"""Fit the learned proposer from point annotations."""
