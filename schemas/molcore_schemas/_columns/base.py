# HANDOVER
# ruff: noqa
from molcore.columns import ColumnReader as CellReader
from molcore.columns import Convention, Fault, TableFormat
