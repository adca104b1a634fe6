"""Errors, array types, settings, saving and files. It knows nothing of planning."""
