"""The spec: what the data means."""
