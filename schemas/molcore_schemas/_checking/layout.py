# FORWARD molcore_schemas._checking.parsed
# ruff: noqa
from molcore_schemas._checking.parsed import *
