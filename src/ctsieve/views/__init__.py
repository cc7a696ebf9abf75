"""Poses, grids and the sampling kernel."""
