"""The pages of a report: one for each patient, and their index."""
