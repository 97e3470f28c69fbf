"""From files, queries, frames and lists of objects to tables, with the line of every row."""
