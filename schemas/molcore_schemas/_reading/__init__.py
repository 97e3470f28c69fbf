"""Files and frames, as tables of text with the line of every row."""
