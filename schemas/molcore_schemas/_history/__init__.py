"""Turns recorded cases into forecasts: each is described by the earlier cases of its thing."""
