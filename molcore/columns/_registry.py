# FORWARD molcore.columns._base
# ruff: noqa
from molcore.columns._base import *
