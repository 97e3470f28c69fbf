"""Grading new cases with a stored model, and the forms in which the grades are given."""
