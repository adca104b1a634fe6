"""Gives `ModelWrapper` beside the adapters that build on it."""

from raycmax.planner.model.wrapper import ModelWrapper

__all__ = ["ModelWrapper"]
