# FORWARD molcore_schemas._drafting
# ruff: noqa
from molcore_schemas._drafting import *
