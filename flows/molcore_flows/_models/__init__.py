"""Stored models: their format, their registry, and predicting with them."""
