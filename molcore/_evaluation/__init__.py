"""Judging a model: scores, weak spots, totals, drift, and champion against challenger."""
