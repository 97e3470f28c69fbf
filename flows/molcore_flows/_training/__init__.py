"""Split, tune, fit, evaluate and log."""
