"""The vocabulary: scans, marks, findings, data sets and errors."""
