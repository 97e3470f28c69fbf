"""The work of `--dask`: reading, training and grading by partition."""
