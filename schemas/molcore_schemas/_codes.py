"""The code of everything that can be noticed about data, with what it means.

These meanings hold no value of a case, so they are what reports and logs show. docs/codes.md
lists them for users.
"""

# Reading stops.
ERRORS = {
    "unreadable-file": "the file cannot be found or read",
    "encoding": "the file is not in the encoding that `read.encoding` names",
    "query-failed": "the database refused the query",
    "ambiguous-sheet": "it is not clear which sheet is meant",
    "missing-column": "the column is missing",
    "repeated-column": "the header has the column more than once",
    "too-large": "a limit is exceeded",
    "file-names": "the names of the files do not show which belong together",
    "number-format": "the decimal mark or the thousands separator is in doubt",
    "date-order": "it is not clear whether the day or the month comes first",
    "century": "the century of a two-digit year is in doubt",
    "time-format": "a number could be a time of day in several ways",
    "ambiguous-id": "the id could be that of several cases",
    "no-rows": "no usable row is left",
    "contradictory-grades": "the grades of a case and of its findings contradict each other",
    "grade-without-features": "a view has a grade, but none of its features",
    "grades-renumbered": "a tool of scikit-learn has sorted the grades by the alphabet",
    "picture-missing": "a picture cannot be read",
    "picture-damaged": "a picture is damaged, or is no picture",
    "picture-pages": "a picture has several pages or frames",
    "picture-too-large": "a picture has too many pixels",
    "missing-extra": "an optional part of maxordinal is not installed",
    "unusable-encoder": "the pretrained encoder cannot be loaded, or cannot embed the column",
    "encoder-changed": "the folder of a pretrained encoder has changed since training",
    "unknown-pieces": "the column cannot be cut in this way",
    "no-pieces": "the model cuts no column into pieces",
    "untrusted-type": "the stored model holds a type that no installed plugin declares",
    "invalid-input": "the input cannot be used",
}

# Reading stops, unless `invalid_rows: skip` leaves out the cases of these rows.
FAULTY_ROWS = {
    "damaged-row": "the row has too few or too many fields",
    "not-data": "the row holds units or totals",
    "spreadsheet-error": "the cell holds a spreadsheet's error, or a formula with no value",
    "bad-value": "the cell holds no value of its column's type",
    "bad-picture": "the picture is missing or cannot be used",
    "not-allowed": "the value is outside `min`, `max` or `values`",
    "off-scale": "the grade is not on the scale",
    "empty-id": "the case id is empty",
    "repeated-id": "the table of cases has the id more than once",
    "unknown-case": "the finding has no case",
    "group-conflict": "the case is in no group, or in several",
    "grade-conflict": "the grades that a case is given contradict each other",
    "finding-above-case": "the finding is graded above its case",
    "case-above-findings": "the case is graded above all of its findings",
    "empty-finding": "the row has a finding's grade, but none of its features",
    "presence-conflict": "it is not clear whether the row is a finding",
    "undated": "the case has no value by which `split` could place it",
}

# Evidence that the result would be wrong. It is refused, unless `accept` says that it is meant.
ACCEPTABLE = {
    "unit-change": "the numbers seem to be in another unit or currency",
    "category-replaced": "common categories have vanished, and others stand in their place",
    "new-category": "a category was not seen in training",
    "out-of-range": "a number lies far outside those of training",
    "unfamiliar-text": "a text has hardly a word that training had",
    "untrained-view": "a case has a finding of a view that training had none of",
    "missing-marker": "a number such as -1 or 999 seems to stand for no value",
    "column-empty": "the share of empty cells has jumped",
    "times-gone": "dates that had a time of day no longer have one",
    "time-zone": "times in UTC cannot be brought to the clock of the others",
    "spec-changed": "the spec reads the column otherwise than when the model was trained",
    "shared-name": "another spec with this name reads other records",
    "other-records": "the experts' answers were given about other records with the same ids",
    "unread-answers": "a file beside the spec has answers about these records, and is not read",
    "seen-cases": "the cases to score a model on are those that it was trained on",
    "grade-change": "the grades of one file seem to be reversed, or coded otherwise",
    "label-leak": "the feature is the grade in other words",
    "spelling-conflict": "two spellings of a category go with different grades",
    "repeated-rows": "rows repeat earlier ones",
    "restarted-ids": "the ids seem to start again in a later file",
    "rounded-ids": "a spreadsheet seems to have rounded the ids",
    "id-spelling": "ids differ only in letter case, and may be different ids",
    "missing-findings": "no case of a file has a finding of a view that is common elsewhere",
    "unclaimed-rows": "no view takes some rows of a table of findings",
    "lost-findings": "skipped findings cannot be traced to their cases",
    "empty-presence": "an empty cell stands where absence has its own mark",
}

# The result is right all the same.
WARNINGS = {
    "rows-left-out": "`where` or `repeats` leaves out rows",
    "no-finding": "graded cases have no finding, so they are not trained on or scored",
    "constant-column": "a column never varied in training, so the model ignores it",
    "unused-key": "a key of `files`, `where` or `map` matches nothing",
    "undeclared-type": "a column that is read as categories looks like text or tags",
    "groups-across-split": "groups have cases on both sides of `split`, and keep to one",
    "row-numbers": "blank rows are not counted in the numbers of the cases",
    "no-answers": "a worksheet or a file of answers is empty, or does not exist yet",
    "corrected-grades": "experts have corrected grades on record",
    "disputed-answers": "answers that contradict each other are not used until they are settled",
    "stray-answers": "answers are not used, as the data no longer has their cases",
}

MEANINGS = ERRORS | FAULTY_ROWS | ACCEPTABLE | WARNINGS
