"""Accuracy, mostly on real scans. Run each as `python -m benchmarks.accuracy.NAME`."""
