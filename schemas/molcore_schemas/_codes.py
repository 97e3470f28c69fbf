# FORWARD molcore_schemas._problems
# ruff: noqa
from molcore_schemas._problems import *
