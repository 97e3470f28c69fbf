"""Worksheets for experts, and simulations of what they would save."""
