"""The steps of training a model, of scoring it again, and of storing it."""
