"""A first spec, guessed from the tables."""
