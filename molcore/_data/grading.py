# FORWARD molcore._data.scale
# ruff: noqa
from molcore._data.scale import *
