"""The methods: estimators that learn from cases."""
