# FORWARD molcore.decisions._base
# ruff: noqa
from molcore.decisions._base import *
