"""Fit tier two: sort the negatives into kinds, and train one expert for each."""
