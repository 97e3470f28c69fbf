"""The flows `train` and `retrain`, and their tasks."""
