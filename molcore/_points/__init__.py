"""A points table: a model small enough to print, and to add up by hand."""
