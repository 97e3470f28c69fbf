# FORWARD molcore_schemas._reading.table
# ruff: noqa
from molcore_schemas._reading.table import *
