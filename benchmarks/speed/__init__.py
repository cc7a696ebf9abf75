"""Time and memory. A module that defines `run(work)` is a topic of `python -m benchmarks`."""
