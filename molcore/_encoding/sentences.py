# FORWARD molcore._encoding.pretrained
# ruff: noqa
from molcore._encoding.pretrained import *
