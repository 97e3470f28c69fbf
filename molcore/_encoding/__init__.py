"""From a view's table to the numbers that models learn from."""
