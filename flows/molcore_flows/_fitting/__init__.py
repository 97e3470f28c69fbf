"""From a spec and its data to a fitted model, as plain functions that need no server."""
