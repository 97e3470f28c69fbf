# FORWARD molcore_schemas._reading.sources
# ruff: noqa
from molcore_schemas._reading.sources import *
