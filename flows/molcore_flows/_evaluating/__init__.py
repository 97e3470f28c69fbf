"""Scoring a model on graded cases, for its training's report and for `mol evaluate`."""
