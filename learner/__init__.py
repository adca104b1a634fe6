"""Residual networks, their targets and the replay that feeds them."""
