"""What is known about scans: layouts, crops, patches, verdicts and their checks."""
