# FORWARD molcore._encoding.hub
# ruff: noqa
from molcore._encoding.hub import *
