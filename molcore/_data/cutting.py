# FORWARD molcore._data.derived
# ruff: noqa
from molcore._data.derived import *
