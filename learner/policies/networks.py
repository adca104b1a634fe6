"""The networks of the policy learners, and how one is trained."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from raycmax.common.arrays import Array
from raycmax.learner.adam import Adam
from raycmax.learner.torch_networks import seeded_torch

Builder = Callable[[int, int], nn.Module]
"""`(inputs, outputs) -> module`"""


class Mlp(nn.Module):
    """With a `last_gain`, the weights start orthogonal and the biases at 0."""

    def __init__(
        self,
        widths: Sequence[int],
        activation: Callable[[Tensor], Tensor] = torch.relu,
        last_gain: float | None = None,
    ) -> None:
        super().__init__()
        layers = [nn.Linear(*shape) for shape in pairwise(widths)]
        for layer in layers if last_gain is not None else ():
            nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] and last_gain else 2**0.5)
            nn.init.zeros_(layer.bias)
        self.layers, self.activation = nn.ModuleList(layers), activation

    def embed(self, inputs: Tensor) -> Tensor:
        """The last hidden layer."""
        for layer in list(self.layers)[:-1]:
            inputs = self.activation(layer(inputs))
        return inputs

    def head(self, embedding: Tensor) -> Tensor:
        return cast(Tensor, self.layers[-1](embedding))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.embed(inputs))


def _as_one_vector(module: nn.Module) -> Tensor:
    weights = parameters_to_vector(module.parameters()).detach()
    vector_to_parameters(weights, module.parameters())
    return weights


class TrainableNetwork:
    """A module whose parameters are views of `weights`, with Adam and a target network."""

    def __init__(
        self,
        build: Callable[[], nn.Module],
        rate: float,
        device: str,
        rng: np.random.Generator,
        epsilon: float = 1e-8,
    ) -> None:
        with seeded_torch(int(rng.integers(2**63))):
            self.module: Any = build().to(device)
        self.target: Any = copy.deepcopy(self.module).requires_grad_(False)
        self.parameters = list(self.module.parameters())
        self.weights, self.target_weights = _as_one_vector(self.module), _as_one_vector(self.target)
        self.adam = Adam(self.weights, rate, epsilon=epsilon)

    def __call__(self, *inputs: Any) -> Any:
        return self.module.forward(*inputs)

    def gradient(self, loss: Tensor, **options: Any) -> Tensor:
        return _gradient(loss, self.parameters, **options)

    def step(self, loss: Tensor) -> float:
        """Returns the loss."""
        step_together([self], loss)
        return loss.item()

    def move_target(self, kept: float) -> None:
        self.target_weights.lerp_(self.weights, 1 - kept)

    def frozen(self) -> Any:
        """A copy on the CPU, which further training leaves alone."""
        return copy.deepcopy(self.module).cpu().requires_grad_(False)

    def state_dict(self) -> dict[str, Any]:
        vectors = {"weights": self.weights, "target": self.target_weights}
        return {name: vector.numpy(force=True) for name, vector in vectors.items()} | {
            "adam": self.adam.state_dict()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights.copy_(torch.tensor(state["weights"]))
        self.target_weights.copy_(torch.tensor(state["target"]))
        self.adam.load_state_dict(state["adam"])


def _gradient(loss: Tensor, parameters: Sequence[Tensor], **options: Any) -> Tensor:
    assert loss.ndim == 0
    pieces = torch.autograd.grad(loss, parameters, materialize_grads=True, **options)
    return torch.cat([piece.reshape(-1) for piece in pieces])


def step_together(
    networks: Sequence[TrainableNetwork], loss: Tensor, largest_norm: float | None = None
) -> None:
    gradient = _gradient(loss, [parameter for network in networks for parameter in network.parameters])
    if largest_norm:
        gradient *= (largest_norm / (gradient.norm() + 1e-6)).clamp(max=1)
    for network, own in zip(
        networks, torch.split(gradient, [len(one.weights) for one in networks]), strict=True
    ):
        network.adam.step(own)


def tensor(array: Array, device: Any = "cpu") -> Tensor:
    """float32 from floats and flags, and int64 from integers."""
    kind = np.int64 if array.dtype.kind in "iu" else np.float32
    return torch.from_numpy(np.require(array, kind, ["C", "W"])).to(device)


def difference(predicted: Tensor, wanted: Tensor) -> Tensor:
    """(B,) against (B, 1) would broadcast without a word."""
    assert predicted.shape == wanted.shape, (predicted.shape, wanted.shape)
    return predicted - wanted


def huber(predicted: Tensor, wanted: Tensor) -> Tensor:
    assert predicted.shape == wanted.shape, (predicted.shape, wanted.shape)
    return nn.functional.smooth_l1_loss(predicted, wanted)


def chosen_values(values: Tensor, actions: Tensor) -> Tensor:
    """(..., A), (...) -> (...)."""
    return values.gather(-1, actions[..., None])[..., 0]


def onward_values(target: Tensor, online: Tensor | None) -> Tensor:
    """(..., A) -> (...) the target network's value of the best action, as `online` ranks them if given."""
    return target.amax(-1) if online is None else chosen_values(target, online.argmax(-1))
