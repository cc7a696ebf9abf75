"""Where work runs: threads, local processes or Dask."""
