"""Read scans, and read and write tables of marks. `scans` and `marks` are the ways in."""
