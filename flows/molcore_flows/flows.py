"""The Prefect flows. Their parameters are paths and plain values, so any worker can run them."""

from molcore_flows._comparing.reproduce import reproduce
from molcore_flows._experiments.comparison import compare
from molcore_flows._forecasting.flow import forecast
from molcore_flows._predicting.flow import predict
from molcore_flows._suggesting.flow import suggest
from molcore_flows._suggesting.simulation import simulate
from molcore_flows._training.retrain import retrain
from molcore_flows._training.train import train

__all__ = ["compare", "forecast", "predict", "reproduce", "retrain", "simulate", "suggest", "train"]
