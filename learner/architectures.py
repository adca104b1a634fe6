"""The function behind a residual: the built-in layers, or a user's `torch.nn.Module`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.common.saving import Saved
from raycmax.planner.search.values import Layers

Backward = Callable[[torch.Tensor], torch.Tensor]
"""The loss's gradient by the outputs (B, O) -> its gradient by the weights."""


class Architecture(Saved, ABC):
    weights: torch.Tensor
    """All that is trained, as one vector."""

    @abstractmethod
    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, Backward]:
        """Normalised features (B, F) -> the outputs (B, O), and the way back from them."""

    @abstractmethod
    def frozen(self, weights: Array) -> Callable[[Array], Array]:
        """The forward pass with these weights, for a snapshot."""


class Perceptron(Architecture):
    """ReLU layers of the given widths. The last starts at zero, so values start at the heuristic."""

    def __init__(self, widths: Sequence[int], device: str, rng: np.random.Generator) -> None:
        self.shapes = list(pairwise(widths))
        layers = [rng.uniform(-1, 1, (rows + 1) * columns) / np.sqrt(rows) for rows, columns in self.shapes]
        layers[-1][:] = 0
        self.weights = torch.tensor(np.concatenate(layers), device=device).float()
        self.parameters = [
            part.detach().requires_grad_() for layer in self._cut(self.weights) for part in layer
        ]

    def _cut(self, vector: Any) -> tuple[tuple[Any, Any], ...]:
        """Views of each layer's weights (inputs, outputs) and bias."""
        layers, start = [], 0
        for rows, columns in self.shapes:
            layer = vector[start : (start := start + (rows + 1) * columns)].reshape(rows + 1, columns)
            layers.append((layer[:-1], layer[-1]))
        return tuple(layers)

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, Backward]:
        outputs = inputs
        for index in range(0, len(self.parameters), 2):  # as modules, the layers would take a third longer
            weights, bias = self.parameters[index : index + 2]
            outputs = torch.addmm(bias, outputs.relu_() if index else outputs, weights)

        def backward(slope: torch.Tensor) -> torch.Tensor:
            return torch.cat(
                [piece.view(-1) for piece in torch.autograd.grad(outputs, self.parameters, slope)]
            )

        return outputs.detach(), backward

    def frozen(self, weights: Array) -> Layers:
        return Layers(self._cut(weights))


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """PyTorch's global generator belongs to the user's program, so it is put back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _trained(module: torch.nn.Module) -> list[torch.nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def _build(make: Callable[[int, int], Any], inputs: int, outputs: int, seed: int) -> torch.nn.Module:
    with seeded_torch(seed):
        module = make(inputs, outputs)
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"network(inputs, outputs) must return a torch.nn.Module, not {module!r:.80}")
        try:
            with torch.no_grad():
                shape = tuple(module.float().eval()(torch.zeros(2, inputs)).shape)
        except (RuntimeError, AttributeError) as error:
            raise InputError(f"the network fails on a batch of shape (2, {inputs}): {error}") from None
    if shape != (2, outputs):
        raise InputError(f"the network must turn the shape (2, {inputs}) into (2, {outputs}), not {shape}")
    if not _trained(module):
        raise InputError("the network has no parameter to train")
    return module


def _load_buffers(module: torch.nn.Module, buffers: dict[str, Array]) -> None:
    for name, buffer in module.named_buffers():
        buffer.copy_(torch.tensor(buffers[name]))


class UserModule(Architecture):
    """What `make(inputs, outputs)` returns. Its parameters become views of `weights`."""

    saved = ("buffers", "rng")

    def __init__(
        self,
        make: Callable[[int, int], Any],
        inputs: int,
        outputs: int,
        device: str,
        rng: np.random.Generator,
    ) -> None:
        self.rng = rng.spawn(1)[0]
        self.build = partial(_build, make, inputs, outputs, int(rng.integers(2**63)))
        self.module = self.build().to(device)
        self.parameters = _trained(self.module)
        self.weights = parameters_to_vector(self.parameters).detach()
        vector_to_parameters(self.weights, self.parameters)

    @property
    def buffers(self) -> dict[str, Array]:
        return {name: buffer.numpy(force=True).copy() for name, buffer in self.module.named_buffers()}

    @buffers.setter
    def buffers(self, buffers: dict[str, Array]) -> None:
        _load_buffers(self.module, buffers)

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, Backward]:
        with seeded_torch(int(self.rng.integers(2**63))), torch.enable_grad():  # the seed is for dropout
            outputs = self.module.train(len(inputs) > 1)(inputs)  # batch normalisation needs two rows

        def backward(slope: torch.Tensor) -> torch.Tensor:
            pieces = torch.autograd.grad(outputs, self.parameters, slope, materialize_grads=True)
            return torch.cat([piece.reshape(-1) for piece in pieces])

        return outputs.detach(), backward

    def frozen(self, weights: Array) -> Callable[[Array], Array]:
        return _FrozenModule(self.build, weights, self.buffers)


@dataclass(frozen=True)
class _FrozenModule:
    """Travels as arrays, and is built again where it is first called."""

    build: Callable[[], torch.nn.Module]
    weights: Array
    buffers: dict[str, Array]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.build, self.weights, self.buffers)

    @cached_property
    def module(self) -> torch.nn.Module:
        module = self.build()
        vector_to_parameters(torch.tensor(self.weights), _trained(module))
        _load_buffers(module, self.buffers)
        return module

    def __call__(self, inputs: Array) -> Array:
        module = self.module
        with torch.inference_mode():
            return np.asarray(module(torch.from_numpy(inputs)))
