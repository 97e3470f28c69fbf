# FORWARD molcore._encoding.embedding
# ruff: noqa
from molcore._encoding.embedding import *
