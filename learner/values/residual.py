"""One residual network in training."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Ints, lean
from raycmax.common.errors import InputError
from raycmax.learner.adam import TINY, Adam, as_array, assign
from raycmax.learner.architectures import Architecture, Perceptron
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.targets import Samples
from raycmax.planner.search.network import Network
from raycmax.planner.search.values import Residual


@lean
def _follow(target: Array, weights: Array, kept: np.float32, moved: Array) -> None:
    for index in range(len(target)):
        weight = kept * target[index] + (np.float32(1) - kept) * weights[index]
        moved[index] = np.float32(0) if abs(weight) < np.float32(TINY) else weight


def _architecture(
    inputs: int, outputs: int, settings: LearnerSettings, rng: np.random.Generator
) -> Architecture:
    widths = inputs, *settings.hidden_layers, outputs
    if settings.device == "cpu" and not callable(settings.network):
        return Perceptron(widths, rng)
    from raycmax.learner.torch_networks import OnDevice, UserModule  # PyTorch takes a second to import

    if callable(settings.network):
        return UserModule(settings.network, inputs, outputs, settings.device, rng)
    return OnDevice(widths, settings.device, rng)


class ResidualTrainer:
    """Holds the weights as one vector, so that Adam, the target network and the export are one step each."""

    def __init__(
        self, inputs: int, outputs: int, settings: LearnerSettings, rng: np.random.Generator
    ) -> None:
        self.settings, self.sizes = settings, [inputs, outputs]
        self.architecture = _architecture(inputs, outputs, settings, rng)
        self.weights = self.architecture.weights
        self.target = as_array(self.weights).copy()
        self.adam = Adam(self.weights, settings.learning_rate, settings.weight_decay)
        self.normaliser = Normaliser(inputs)
        self.loss: float | None = None
        self.error_limits = -np.inf, np.inf
        """An output that is further below or above its target pulls no harder, as with Huber's loss."""

    def fit(self, batches: Sequence[Samples], cost_scale: float) -> None:
        """One step towards the samples' residuals."""
        features = np.concatenate([batch.features for batch in batches])
        if len(features):
            targets = np.concatenate([batch.residuals for batch in batches]) / cost_scale
            self.regress(features, targets[:, None], np.concatenate([batch.outputs for batch in batches]))

    def regress(self, features: Array, targets: Array, outputs: Ints | None = None) -> None:
        """One Adam step on the squared error; then the normaliser and the target network follow.

        `targets` is (B, outputs), or (B, 1) for the one output that `outputs` (B,) names in each row.
        """
        predicted, backward = self.architecture.forward(self.normaliser(features))
        fitted: Any = ... if outputs is None else (np.arange(len(outputs))[:, None], outputs[:, None])
        assert predicted[fitted].shape == targets.shape
        errors, slope = predicted[fitted] - targets.astype(np.float32), np.zeros_like(predicted)
        slope[fitted] = errors.clip(*self.error_limits) * np.float32(2 / errors.size)
        self.adam.step(backward(slope))
        self.loss = float(np.vdot(errors, errors)) / errors.size
        self.normaliser.update(features)
        before, self.target = self.target, np.empty_like(self.target)  # snapshots hold the old one
        _follow(before, as_array(self.weights), np.float32(self.settings.polyak), self.target)

    def networks(self) -> tuple[Network, Network]:
        """The online and the target network, as searches run them."""
        normaliser = self.normaliser
        statistics = normaliser.mean.astype(np.float32), (1 / normaliser.spread).astype(np.float32)
        online, target = (
            Network(*statistics, normaliser.limit, self.architecture.frozen(weights))
            for weights in (as_array(self.weights).copy(), self.target)
        )
        return online, target

    def export(self, cost_scale: float) -> tuple[Residual, Residual]:
        """The same, as snapshot parts."""
        online, target = self.networks()
        return Residual(online, cost_scale), Residual(target, cost_scale)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": as_array(self.weights),
            "target": self.target,
            "loss": self.loss,
            "adam": self.adam.state_dict(),
            "normaliser": self.normaliser.state_dict(),
            "architecture": self.architecture.state_dict(),
        }

    def shared(self) -> dict[str, Any]:
        """A copy for another trainer's `adopt`, which keeps its own optimiser."""
        return {"sizes": self.sizes} | deepcopy(
            {name: part for name, part in self.state_dict().items() if name != "adam"}
        )

    def adopt(self, shared: dict[str, Any]) -> None:
        self.load_state_dict(self.state_dict() | shared)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["weights"].shape != self.target.shape:
            raise InputError(
                f"the saved network has {len(state['weights']):,} weights, but this one {len(self.target):,}"
            )
        assign(self.weights, state["weights"])
        self.target, self.loss = state["target"], state["loss"]
        self.adam.load_state_dict(state["adam"])
        self.normaliser.load_state_dict(state["normaliser"])
        self.architecture.load_state_dict(state.get("architecture", {}))
