# FORWARD molcore._encoding.terms
# ruff: noqa
from molcore._encoding.terms import *
