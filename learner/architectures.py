"""The function behind a residual. On the CPU, the built-in layers need no PyTorch, and are quicker
without."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.saving import Saved
from raycmax.planner.search.network import Layers, cut_layers

Backward = Callable[[Array], Any]
"""The loss's gradient by the outputs (B, O) -> its gradient by the weights, in their form."""


class Architecture(Saved, ABC):
    weights: Any
    """All that is trained, as one vector: an array or a tensor."""

    @abstractmethod
    def forward(self, inputs: Array) -> tuple[Array, Backward]:
        """Normalised features (B, F) -> the outputs (B, O), and the way back from them."""

    @abstractmethod
    def frozen(self, weights: Array) -> Layers | Callable[[Array], Array]:
        """The forward pass with these weights, for a snapshot."""


class Perceptron(Architecture):
    """ReLU layers of the given widths. The last starts at zero, so values start at the heuristic."""

    def __init__(self, widths: Sequence[int], rng: np.random.Generator) -> None:
        self.widths = tuple(widths)
        layers = [rng.uniform(-1, 1, (rows + 1) * size) / np.sqrt(rows) for rows, size in pairwise(widths)]
        layers[-1][:] = 0
        self.weights = np.concatenate(layers).astype(np.float32)

    def cut(self, vector: Any) -> list[Any]:
        return cut_layers(self.widths, vector)

    def forward(self, inputs: Array) -> tuple[Array, Backward]:
        layers, passed, zero = self.cut(self.weights), [inputs], np.zeros((), np.float32)
        for layer in layers:
            passed.append(sums := passed[-1].dot(layer[:-1]))
            sums += layer[-1]
            if layer is not layers[-1]:
                np.maximum(sums, zero, out=sums)

        def backward(slope: Array) -> Array:
            gradient, ones = np.empty_like(self.weights), np.ones(len(slope), np.float32)
            for index, own in reversed([*enumerate(self.cut(gradient))]):
                np.dot(passed[index].T, slope, out=own[:-1])
                np.dot(ones, slope, out=own[-1])
                if index:
                    slope = slope.dot(layers[index][:-1].T)
                    slope *= passed[index] > zero
            return np.asarray(gradient)

        return passed[-1], backward

    def frozen(self, weights: Array) -> Layers:
        return Layers(self.widths, weights)
