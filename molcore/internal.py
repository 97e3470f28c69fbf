"""What maxordinal's other packages need of this one. It is free to change in any release."""

import lazy_loader

from molcore._assessment import (
    IN_DOUBT,
    case_columns,
    columns_after_grade,
    finding_columns,
    most_responsible,
    piece_columns,
)
from molcore._data.cases import case_prefixed
from molcore._data.derived import (
    describe,
    list_pieces,
    repeats_a_cell,
    single_findings,
    with_encoders,
    with_findings,
)
from molcore._data.findings import (
    FeatureTable,
    Findings,
    Segments,
    array_of,
    concat_arrays,
    series_of,
    spans,
)
from molcore._data.knowledge import finding_bounds, finding_ranks
from molcore._data.piece_grades import piece_floors, place_names
from molcore._data.scale import UNKNOWN, expected_ranks, resolve_scale
from molcore._data.splits import case_folds, group_codes, group_folds, group_split, sample
from molcore._dates import (
    LOCAL,
    SECONDS_A_DAY,
    date_parts,
    needs_an_order,
    orders_shown,
    parse_date,
    parse_offset,
    proven_order,
    time_zone,
)
from molcore._monitoring import FEWEST_TO_COMPARE
from molcore._monitoring.file_grades import grade_jumps, reversed_stretch
from molcore._monitoring.files import FileRows, Jump, feature_jumps, files_without_findings
from molcore._nouns import plural, singular
from molcore._out_of_fold import OutOfFold, cross_fitted, fitting_a_fold
from molcore._periods import (
    NEARLY_ALL,
    WEEK,
    Numbered,
    Numbering,
    period_starts,
    period_text,
    spelt_out,
)
from molcore._plain_text import Rewritten
from molcore._registry import (
    ENTRY_POINT_GROUP,
    UNKNOWN_VERSION,
    Entry,
    Failure,
    Plugin,
    Registry,
    import_plugins,
    temporary_registrations,
)
from molcore._spelling import (
    NUMBER,
    Spellings,
    category_name,
    name_key,
    spelling_key,
    usual_spellings,
    value_key,
    words_of,
)
from molcore._storage import FORMAT
from molcore.columns import BUILT_IN_TYPES
from molcore.columns._base import column_types, guess_type
from molcore.columns._cells import (
    OFF_SCALE,
    Arrow,
    byte_range,
    cell_text,
    chained,
    column_of,
    column_of_series,
    column_text,
    encoded,
    mask_of,
    matching,
    may_hold,
    plain,
    trimmed,
)
from molcore.columns._date import Date, period_sample
from molcore.columns._numerals import (
    GROUPED,
    MARKED,
    SECONDS,
    DecimalEvidence,
    is_numeric,
    is_quantity,
    without_sentinel_grades,
)
from molcore.columns._reading import USUAL_MISSING, Array, accepts_nothing
from molcore.decisions._base import decided, decision_types, promises
from molcore.pieces import cut_cell

# These need SciPy or scikit-learn, which take seconds to import.
__getattr__, _, _ = lazy_loader.attach(
    "molcore",
    submod_attrs={
        "_encoding.embedding": ["ENCODERS"],
        "_encoding.cache": ["prune_embeddings", "spreading"],
        "_encoding.hub": ["is_pretrained"],
        "_encoding.view": ["ViewEncoder"],
        "_methods.adapted": ["adapt"],
        "_methods.all_cases": [
            "Graded",
            "LinearModels",
            "Totals",
            "carried_to_all",
            "problem_chunks",
        ],
        "_methods.max_of_views": ["check_bases"],
        "_storage.migrations": ["upgraded_header"],
        "_storage.values": ["dump_estimator", "load_estimator"],
        "active._costs": ["QueryCosts"],
        "decisions._model": ["with_decisions"],
        "joint._problem": ["Problem"],
    },
)
