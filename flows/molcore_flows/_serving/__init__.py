"""The HTTP servers of `mol serve` and `mol ui`."""
