"""The gate: whether a newly trained model may replace the champion."""
