# FORWARD molcore_schemas._spec.columns
# ruff: noqa
from molcore_schemas._spec.columns import *
