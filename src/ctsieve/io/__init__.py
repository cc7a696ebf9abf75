"""Read and write scans, tables and data sets."""
