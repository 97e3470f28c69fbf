"""Fits that are repeated on many splits: of `mol compare`, `mol reproduce` and `mol simulate`."""
