"""The flow that grades new cases unattended."""
