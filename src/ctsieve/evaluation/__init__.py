"""Score marks against annotations."""
