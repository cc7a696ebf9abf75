"""Blend real lesions into scans, and imitate other scanners."""
