"""Experts' answers, from worksheets and from the review page, and how they join the data."""
