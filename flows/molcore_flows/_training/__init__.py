"""The flow of `mol train`."""
