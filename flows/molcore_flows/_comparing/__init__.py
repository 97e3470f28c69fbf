"""Methods compared over repeated splits, and the table of the max-ordinal paper."""
