# FORWARD molcore_flows._experiments.paper
# ruff: noqa
from molcore_flows._experiments.paper import *
