# HANDOVER
# ruff: noqa
from molcore.columns import Cells
from molcore.internal import cell_text, column_of, column_of_series, column_text, plain
