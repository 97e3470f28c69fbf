# FORWARD molcore.metrics
# ruff: noqa
from molcore.metrics import *
