"""Temporal difference models."""
