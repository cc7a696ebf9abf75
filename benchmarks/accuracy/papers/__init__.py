"""Both papers on real candidates."""
