"""What can be wrong with a row of a worksheet."""

from typing import NamedTuple


class Fault(NamedTuple):
    """What is wrong with an answer, and in which column of its sheet."""

    column: str
    fault: str
    remedy: str
    code: str = "bad-value"


CONFLICT = Fault(
    "grade",
    "the answer conflicts with a grade in the data or in an earlier answer",
    "Decide which is right, and correct or clear the other. To replace a grade on record, give "
    "the sheet a column 'recorded' that holds it, as the sheets of `mol audit` have.",
)
NO_SUCH_CASE = Fault(
    "case",
    "the data has no such case, or the row's key is another case's",
    "Restore the row's ids and key. With no `case` in the spec, rows must not move and features "
    "must not change.",
)
NO_SUCH_FINDING = Fault(
    "key",
    "the case has no such finding",
    "Its features or its key have changed. Remove the row, and suggest again.",
)

PIECE_CONFLICT = Fault(
    "grade",
    "the piece is graded above its finding or its case, or otherwise than in an earlier answer",
    "Decide which is right, and correct or clear the other. `mol audit` writes a sheet in which a "
    "grade on record can be corrected.",
)
DAMAGED_KEY = Fault(
    "key", "the piece's key is damaged", "Restore it from the sheet as it was written."
)
OTHER_PLACE = Fault(
    "start",
    "the row's key is that of a piece at another place",
    "Restore the place. To grade the place that the row now names, clear its key and its text.",
)
BOUND_OF_A_PIECE = Fault(
    "at_least", "a piece takes an exact grade", "Give one in the column 'grade', or none."
)
PLACE_WITH_OTHER_KEY = Fault(
    "key",
    "the row has the place of a piece, but the key of a whole case or finding",
    "Clear the key to grade the piece, or clear the place to grade the whole.",
)
NOTHING_IS_CUT = Fault(
    "grade",
    "the row has the place of a piece, but the spec cuts no column into such pieces",
    "Give the column `pieces` in the spec. If the grades are those of whole cases, remove the "
    "columns of the place.",
    "no-pieces",
)
PLACE_OR_FEATURE = Fault(
    "grade",
    "the row may grade a piece or a whole case, as the data has features named like a place",
    "For pieces, add a column 'column' that names the column that is cut. For whole cases, remove "
    "the columns of the place.",
)
NO_SUCH_PLACE = Fault(
    "grade",
    "the case has nothing at this place",
    "Give start and end, or left, top, right and bottom, as whole numbers that lie within the "
    "text or the picture, as `mol predict --pieces` does. Grades of whole cases go into a table "
    "of their own.",
)
SEVERAL_PIECES = Fault(
    "grade",
    "the place could be in several of the case's findings or columns",
    "Say which in the columns 'view', 'column', and 'line' or 'text', or use the sheets of "
    "`mol suggest --query piece`.",
)
# None may be skipped, as a row whose sentence was edited since would pass for its case's grade.
WORDS_WITHOUT_PLACE = Fault(
    "text",
    "the row has the words of a single piece, but neither its key nor its place",
    "To grade the piece, restore the column 'key', or give its start and end. If the grades are "
    "those of whole cases, remove the column 'text'.",
    "invalid-input",
)
# If some places are off, so may others be that happen to lie between words. None may be skipped.
SPLITS_A_WORD = Fault(
    "grade",
    "the place begins or ends inside a word",
    "Count the characters of the cell as it is now, from 0 and without the last, as a Python slice "
    "does. If the text has changed, add a column 'text' with the words of each piece.",
    "invalid-input",
)
