"""Value residuals on their way between a fleet's robots and its central learner."""

from typing import Any, NamedTuple

from raycmax.learner.values.targets import Samples


class Batch(NamedTuple):
    """The data of one Adam step."""

    network: str
    samples: list[Samples]
    unit: float
    error_limits: tuple[float, float]
    bounds: dict[str, float]
    """As in `Weights`."""


class Weights(NamedTuple):
    basis: dict[str, Any]
    """What the inputs and the outputs mean."""
    bounds: dict[str, float]
    """On the outputs. They only ever rise."""
    networks: dict[str, dict[str, Any]]
    """Each trainer's `sizes` and its state dict, without the optimiser's."""
    updates: int = 0
