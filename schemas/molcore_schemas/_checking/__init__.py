"""From tables of text to validated cases."""
