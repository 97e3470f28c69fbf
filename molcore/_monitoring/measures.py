# FORWARD molcore._monitoring
# ruff: noqa
from molcore._monitoring import *
