# FORWARD molcore._data.findings
# ruff: noqa
from molcore._data.findings import *
