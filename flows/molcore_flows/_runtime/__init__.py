"""Where state lives, and the servers and processes around a flow."""
