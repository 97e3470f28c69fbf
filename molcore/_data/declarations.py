# FORWARD molcore._data.inputs
# ruff: noqa
from molcore._data.inputs import *
