"""The sampling kernel, resampling, masks, search regions and coordinate frames."""
