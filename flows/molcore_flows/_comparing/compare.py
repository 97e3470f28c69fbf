# FORWARD molcore_flows._experiments.comparison
# ruff: noqa
from molcore_flows._experiments.comparison import *
