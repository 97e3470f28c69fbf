# FORWARD molcore.errors
# ruff: noqa
from molcore.errors import *
