"""`Data` on Dask: reading, training and grading by partition."""
