"""The organs that tier one searches, each found in a coarse copy of the scan."""
