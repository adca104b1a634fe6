"""Hindsight experience replay and its variants."""
