# FORWARD molcore_flows._grading.checks
# ruff: noqa
from molcore_flows._grading.checks import *
