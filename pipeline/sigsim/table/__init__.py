"""A table of signatures: its partitions, its filters, and its way back to Dask collections."""
