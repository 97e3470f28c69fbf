"""The HTTP server of `mol serve`."""
