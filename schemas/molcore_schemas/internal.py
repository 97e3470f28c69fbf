"""What maxordinal's other packages need of this one. It is free to change in any release."""

from molcore.internal import name_key
from molcore_schemas import _history_words as history_words
from molcore_schemas import _partitions as partitions
from molcore_schemas._checking.parsing import YES
from molcore_schemas._checking.reader import load_for_prediction, load_records, load_upcoming
from molcore_schemas._checking.requests import CASES, HISTORY, RequestReader
from molcore_schemas._checking.supposed import with_values
from molcore_schemas._dataset import Trained, case_headings, finding_rows
from molcore_schemas._drafting import draft_spec
from molcore_schemas._fields import defuse, restore, yaml_text
from molcore_schemas._history import blind_to, last_learned
from molcore_schemas._history_names import (
    CASES_AGO,
    GRADE_THEN,
    count_names,
    plain_names,
    severity_names,
)
from molcore_schemas._holdout import (
    Sides,
    grade_hashes,
    holdout_id,
    identity_hashes,
    in_holdout,
    known_before,
    pool_hashes,
    side_facts,
    sides,
    sides_of,
)
from molcore_schemas._moments import Reach
from molcore_schemas._partitions import least_memory
from molcore_schemas._paths import expand, short_names, would_match
from molcore_schemas._problems import SHOWN, Problem, refuse
from molcore_schemas._profile import case_profile, column_profile, grade_counts
from molcore_schemas._reading.delimited import csv_frame
from molcore_schemas._reading.objects import unique_fields
from molcore_schemas._reading.options import Query
from molcore_schemas._reading.queries import DatabaseDown, sqlite_file
from molcore_schemas._spec import older_files, older_models
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.loading import parse_spec
from molcore_schemas._spec.model import LookupSpec, ModelSpec, ViewSpec
from molcore_schemas._spec.new_cases import spec_changes, with_data
from molcore_schemas._spec.sections import TRACK_RECORD, NotifySpec
from molcore_schemas._visits import Batch, as_visits, recorded_batches
from molcore_schemas._worksheets.answers import Answered, join_answers, open_answers
from molcore_schemas._worksheets.fingerprints import fingerprints
from molcore_schemas._worksheets.log import Answer, AnswerKind, Queue, standing
from molcore_schemas._worksheets.marks import SET_ASIDE
from molcore_schemas._worksheets.matching import FindingPlace, Matcher, finding_texts
from molcore_schemas._worksheets.pieces import Piece
from molcore_schemas._worksheets.sheet_answers import has_answers
from molcore_schemas._worksheets.sheets import answer_sheet, audit_sheet, worksheet
