"""Where tile functions run: threads, a Dask cluster, or a lazy array."""
