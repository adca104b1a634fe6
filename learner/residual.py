"""One residual network in training."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from raycmax.learner.normaliser import Normaliser
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.targets import Samples
from raycmax.planner.arrays import Array, compiled
from raycmax.planner.errors import InputError
from raycmax.planner.values import Network, Residual

_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")
_TINY = 1e-9


@compiled
def _flush_tiny(weights: Array, first_moments: Array, second_moments: Array) -> None:
    """Weight decay drives the weights of idle units towards zero, where the products become subnormal
    numbers, on which a CPU is many times slower."""
    for index in range(len(weights)):
        weights[index] *= abs(weights[index]) >= _TINY
        first_moments[index] *= abs(first_moments[index]) >= _TINY**2
        second_moments[index] *= second_moments[index] >= _TINY**4


def require_device(name: str) -> None:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"setting device = {name!r}: PyTorch finds {torch.cuda.device_count()} CUDA devices here"
        )


class ResidualTrainer:
    """Holds the weights as one vector, so that Adam, the target network and the export are one step each."""

    def __init__(
        self, inputs: int, outputs: int, settings: LearnerSettings, rng: np.random.Generator
    ) -> None:
        self.settings = settings
        self.shapes = list(pairwise((inputs, *settings.hidden_layers, outputs)))
        self.sizes = [size for rows, columns in self.shapes for size in (rows * columns, columns)]
        layers = [rng.uniform(-1, 1, (rows + 1) * columns) / np.sqrt(rows) for rows, columns in self.shapes]
        layers[-1][:] = 0  # values start at the heuristic
        self.target = np.concatenate(layers).astype(np.float32)
        self.weights = torch.nn.Parameter(torch.tensor(self.target, device=settings.device))
        self.optimiser = torch.optim.Adam(
            [self.weights], lr=settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.normaliser = Normaliser(inputs)
        self.loss: float | None = None

    def fit(self, batches: Sequence[Samples], cost_scale: float) -> None:
        """One Adam step on the squared error; then the normaliser and the target network follow."""
        features = np.concatenate([batch.features for batch in batches])
        if not len(features):
            return
        targets = np.concatenate([batch.residuals for batch in batches]) / cost_scale
        outputs = self._tensor(np.concatenate([batch.outputs for batch in batches]))
        predicted = self.forward(self._tensor(self.normaliser(features))).gather(1, outputs[:, None])
        loss = torch.nn.functional.mse_loss(predicted, self._tensor(targets[:, None].astype(np.float32)))
        self.weights.grad = None
        torch.autograd.backward(loss)
        self.optimiser.step()
        if self.weights.is_cpu:
            adam = self.optimiser.state[self.weights]
            _flush_tiny(self.weights.detach().numpy(), adam["exp_avg"].numpy(), adam["exp_avg_sq"].numpy())
        self.loss = loss.item()
        self.normaliser.update(features)
        kept = np.float32(self.settings.polyak)
        self.target = kept * self.target + (1 - kept) * self.weights.numpy(force=True)
        self.target[np.abs(self.target) < _TINY] = 0

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.weights.device)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Normalised features (B, F) -> (B, outputs)."""
        pieces, hidden = torch.split(self.weights, self.sizes), inputs
        for index, shape in enumerate(self.shapes):
            hidden = hidden.relu_() if index else hidden
            hidden = torch.addmm(pieces[2 * index + 1], hidden, pieces[2 * index].view(shape))
        return hidden

    def export(self, cost_scale: float) -> tuple[Residual, Residual]:
        """The online and the target network, as snapshot parts."""
        mean, inverse_spread = self.normaliser.mean.astype(np.float32), 1 / self.normaliser.spread
        online, target = (
            Residual(
                Network(
                    mean, inverse_spread.astype(np.float32), self._layers(weights), self.normaliser.limit
                ),
                cost_scale,
            )
            for weights in (self.weights.numpy(force=True).copy(), self.target)
        )
        return online, target

    def _layers(self, weights: Array) -> tuple[tuple[Array, Array], ...]:
        layers, start = [], 0
        for rows, columns in self.shapes:
            layer = weights[start : start + (rows + 1) * columns].reshape(rows + 1, columns)
            layers.append((layer[:-1], layer[-1]))
            start += layer.size
        return tuple(layers)

    def state_dict(self) -> dict[str, Any]:
        adam = self.optimiser.state.get(self.weights, {})
        return {
            "weights": self.weights.numpy(force=True),
            "target": self.target,
            "loss": self.loss,
            "adam": {name: adam[name].numpy(force=True) for name in _ADAM_STATE if name in adam},
            "normaliser": self.normaliser.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights.data.copy_(torch.tensor(state["weights"]))
        self.target, self.loss = state["target"], state["loss"]
        self.optimiser.state[self.weights] = {
            name: self._tensor(value.copy()) for name, value in state["adam"].items()
        }
        self.normaliser.load_state_dict(state["normaliser"])
