"""`evaluate` and `compare` on runs, data sets and verdicts. `evaluation` has the statistics."""
