"""Organs, lobes and sides, found in a coarse copy of the scan, and whether its header fits them."""
