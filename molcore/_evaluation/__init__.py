"""Judging a model: scores, intervals, the gate between two models, drift, and explanations."""
