"""One residual network in training."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from raycmax.common.arrays import Array, Ints, compiled
from raycmax.common.errors import InputError
from raycmax.learner.adam import TINY, Adam
from raycmax.learner.architectures import Architecture, Perceptron, UserModule
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.targets import Samples
from raycmax.planner.search.values import Network, Residual


@compiled
def _follow(target: Array, weights: Array, kept: np.float32) -> Array:
    """A new vector, since snapshots hold the old one."""
    moved = np.empty_like(target)
    for index in range(len(target)):
        weight = kept * target[index] + (np.float32(1) - kept) * weights[index]
        moved[index] = weight if not abs(weight) < TINY else 0
    return moved


def require_device(name: str) -> None:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"setting device = {name!r}: PyTorch finds {torch.cuda.device_count()} CUDA devices here"
        )


class ResidualTrainer:
    """Holds the weights as one vector, so that Adam, the target network and the export are one step each."""

    @torch.inference_mode(False)  # the caller may have switched gradients off
    def __init__(
        self, inputs: int, outputs: int, settings: LearnerSettings, rng: np.random.Generator
    ) -> None:
        self.settings, self.sizes = settings, [inputs, outputs]
        self.architecture: Architecture = (
            UserModule(settings.network, inputs, outputs, settings.device, rng)
            if callable(settings.network)
            else Perceptron((inputs, *settings.hidden_layers, outputs), settings.device, rng)
        )
        self.weights = self.architecture.weights
        self.target = self.weights.numpy(force=True).copy()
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

    @torch.inference_mode(False)
    def regress(self, features: Array, targets: Array, outputs: Ints | None = None) -> None:
        """One Adam step on the squared error; then the normaliser and the target network follow.

        `targets` is (B, outputs), or (B, 1) for the one output that `outputs` (B,) names in each row.
        """
        result, backward = self.architecture.forward(self._tensor(self.normaliser(features)))
        predicted = result.numpy(force=True)
        fitted: Any = ... if outputs is None else (np.arange(len(outputs))[:, None], outputs[:, None])
        assert predicted[fitted].shape == targets.shape
        errors, slope = predicted[fitted] - targets.astype(np.float32), np.zeros_like(predicted)
        slope[fitted] = errors.clip(*self.error_limits) * np.float32(2 / errors.size)
        self.adam.step(backward(self._tensor(slope)))
        self.loss = float(np.vdot(errors, errors)) / errors.size
        self.normaliser.update(features)
        self.target = _follow(self.target, self.weights.numpy(force=True), np.float32(self.settings.polyak))

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.weights.device)

    def networks(self) -> tuple[Network, Network]:
        """The online and the target network, as searches run them."""
        normaliser = self.normaliser
        statistics = normaliser.mean.astype(np.float32), (1 / normaliser.spread).astype(np.float32)
        online, target = (
            Network(*statistics, normaliser.limit, self.architecture.frozen(weights))
            for weights in (self.weights.numpy(force=True).copy(), self.target)
        )
        return online, target

    def export(self, cost_scale: float) -> tuple[Residual, Residual]:
        """The same, as snapshot parts."""
        online, target = self.networks()
        return Residual(online, cost_scale), Residual(target, cost_scale)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.weights.numpy(force=True),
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
        self.weights.copy_(torch.tensor(state["weights"]))
        self.target, self.loss = state["target"], state["loss"]
        self.adam.load_state_dict(state["adam"])
        self.normaliser.load_state_dict(state["normaliser"])
        self.architecture.load_state_dict(state.get("architecture", {}))
