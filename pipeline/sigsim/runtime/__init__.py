"""Where work runs: devices, clusters and the Dask scheduler."""
