"""What came before, and how a batch, a file or a single case differs from it.

`measures` turns findings of any type into plain numbers and categories, and `usual` says what each
was like. A `Reference` holds a batch against that, by how well each of the `mishaps` would explain
it; `learning` makes and calibrates one. It serves for new cases, and for `files` among each other.
`drift` finds cases that merely differ, `unusual` a single strange case, and `agreement` grades
that do not follow their findings.
"""

FEWEST_CASES = 5
"""Fewer cases say nothing of how they were recorded."""
FEWEST_TO_COMPARE = 20
"""Fewer rows or graded cases than this say too little to refuse a batch or a file."""
