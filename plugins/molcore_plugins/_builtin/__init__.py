"""The built-in plugins. They are registered through entry points, like any other."""
