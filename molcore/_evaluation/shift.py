# FORWARD molcore._monitoring.drift
# ruff: noqa
from molcore._monitoring.drift import *
