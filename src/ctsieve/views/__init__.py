"""The views of a candidate that tier two looks at: their poses, their grids, their pixels."""
