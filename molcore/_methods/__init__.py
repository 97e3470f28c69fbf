"""The methods of the max-ordinal paper, and the baselines."""
