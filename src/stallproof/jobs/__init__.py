"""Where work runs: in this process, in a local pool, or on a Dask cluster."""
