"""Gymnasium environments, each beside its inaccurate model, and map readers."""
