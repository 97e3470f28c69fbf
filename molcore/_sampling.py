# FORWARD molcore._statistics
# ruff: noqa
from molcore._statistics import *
