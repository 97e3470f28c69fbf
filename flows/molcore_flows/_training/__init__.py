"""The steps of training a model, storing it, and setting it against the champion."""
