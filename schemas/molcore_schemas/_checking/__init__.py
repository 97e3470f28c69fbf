"""From tables to validated cases. `reader` shows the steps in their order."""
