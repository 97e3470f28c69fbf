# FORWARD molcore_schemas._spec.sections
# ruff: noqa
from molcore_schemas._spec.sections import *
