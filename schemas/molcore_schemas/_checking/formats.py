# FORWARD molcore_schemas._checking.detectors
# ruff: noqa
from molcore_schemas._checking.detectors import *
