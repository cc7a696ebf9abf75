"""`ctsieve review`: the review page with whole scans behind it, and verdicts kept on disk."""
