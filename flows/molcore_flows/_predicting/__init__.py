"""Grading the cases in files: for `mol predict`, and unattended as a flow."""
