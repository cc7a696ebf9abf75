"""The sampling kernel, resampling, masks and coordinate frames."""
