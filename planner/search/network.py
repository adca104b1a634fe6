"""A network as searches run it. Actors need no PyTorch for the built-in layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Ints, lean, summing, unsigned
from raycmax.common.dense import SLACK, affine, aligned
from raycmax.common.errors import ModelError

_TILE = 16
"""Rows that pass a layer together, so that its weights stay in the first cache."""
_WIDEST = 192
"""The weights of a wider layer do not, and BLAS is quicker."""


def cut_layers(widths: Sequence[int], vector: Any) -> list[Any]:
    """Views of each layer's weights (inputs, outputs), with the bias as a last row."""
    layers, start = [], 0
    for rows, columns in pairwise(widths):
        layers.append(vector[start : (start := start + (rows + 1) * columns)].reshape(rows + 1, columns))
    return layers


@dataclass(frozen=True)
class Layers:
    """Dense ones, with a ReLU between each two."""

    widths: tuple[int, ...]
    """From the inputs to the outputs."""
    weights: Array
    """Of each layer in turn, the weights (inputs, outputs) and then the bias."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.widths, self.weights)

    def __call__(self, hidden: Array) -> Array:
        for depth, layer in enumerate(cut_layers(self.widths, self.weights)):
            hidden = (np.maximum(hidden, 0, out=hidden) if depth else hidden) @ layer[:-1] + layer[-1]
        return hidden

    @cached_property
    def arguments(self) -> tuple[Ints, Array]:
        weights = aligned(len(self.weights))
        weights[: len(self.weights)] = self.weights
        return np.array(self.widths), weights

    @cached_property
    def scratch(self) -> tuple[int, int]:
        return 2 * _TILE, -(-max(self.widths) // SLACK) * SLACK + 16


@dataclass(frozen=True)
class Network:
    """A function of standardised float32 inputs, with its normaliser."""

    mean: Array
    inverse_spread: Array
    input_limit: float
    forward: Layers | Callable[[Array], Array]

    def __call__(self, features: Array) -> Array:
        """(B, F) -> (B, outputs)."""
        if features.shape[1] != len(self.mean):
            raise ModelError(
                f"model.features gave {len(self.mean)} columns before, and now {features.shape[1]}"
            )
        if not isinstance(layers := self.forward, Layers) or max(layers.widths[1:]) > _WIDEST:
            standard = (features - self.mean) * self.inverse_spread
            return layers(standard.clip(-self.input_limit, self.input_limit).astype(np.float32))
        outputs = np.empty((len(features), layers.widths[-1]), np.float32)
        scratch, limit = np.empty(layers.scratch, np.float32), self.input_limit
        _forward(features, self.mean, self.inverse_spread, limit, *layers.arguments, scratch, outputs)
        return outputs


@summing
def _one_sum(inputs: Array, count: int, least: Any, layer: Array) -> Any:
    """`affine` for one output, whose lanes run along the inputs."""
    total = layer[count]
    for index in range(count):
        total += (np.float32(0) if inputs[index] <= least else inputs[index]) * layer[index]
    return total


@lean
def _forward(
    features: Array,
    mean: Array,
    inverse_spread: Array,
    limit: float,
    widths: Ints,
    weights: Array,
    scratch: Array,
    outputs: Array,
) -> None:
    """The layers read one half of `scratch` and write the other, in turns."""
    most = np.float32(limit)
    for first in range(0, len(features), _TILE):
        rows = min(_TILE, len(features) - first)
        for row in range(rows):
            given, standard = features[first + row], scratch[row]
            for column in range(len(mean)):
                number = (given[column] - mean[column]) * inverse_spread[column]
                standard[column] = -most if number < -most else most if number > most else number
        start = half = 0
        for index in range(len(widths) - 1):
            count, width, least = widths[index], widths[index + 1], np.float32(0 if index else -np.inf)
            for row in range(rows):
                inputs, sums = scratch[unsigned(half + row)], scratch[unsigned(_TILE - half + row)]
                if width == 1:
                    sums[0] = _one_sum(inputs, count, least, weights[start:])
                else:
                    affine(inputs, count, least, weights[start:], width, sums)
            start, half = start + (count + 1) * width, _TILE - half
        for row in range(rows):
            for column in range(outputs.shape[1]):
                outputs[unsigned(first + row), column] = scratch[unsigned(half + row), column]
