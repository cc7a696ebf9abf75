"""The scans that training draws from: cached on disk, and labelled."""
