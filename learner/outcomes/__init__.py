"""Fitting outcome models to the log."""
