"""What to inspect next: the grade that each thing would get on some day."""
