"""Worksheets: the sheet that an expert fills in, and how its answers join the data."""
