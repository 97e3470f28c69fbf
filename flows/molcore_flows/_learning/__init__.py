"""What every flow that fits a model shares: validating, splitting, tuning, fitting and logging."""
