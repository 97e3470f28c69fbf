# FORWARD molcore_schemas._reading.options
# ruff: noqa
from molcore_schemas._reading.options import *
