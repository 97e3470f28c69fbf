"""The expert's desk: the page of `mol review`, and the audit of the grades on record."""
