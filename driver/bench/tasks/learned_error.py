"""The usual ways to give MPPI a better model: regress its error on the real steps so far."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree

from raycmax.common.angles import short_way
from raycmax.common.arrays import Floats

_STEP, _REGION = 2, 10
"""In cells of the model's resolution: the unit of moves, and that of states for the network."""
_NEIGHBOURS = 4
_FIT_EVERY, _ADAM_STEPS, _BATCH, _WIDTH = 3, 20, 64, 32


class LearnedError:
    """For N states with D axes and commands with U, each from -1 to 1."""

    def __init__(self, model: Any, axes: int, controls: int) -> None:
        self.step = _STEP * np.broadcast_to(model.resolution, axes)
        self.wraps = np.broadcast_to(getattr(model, "periods", 0), axes) > 0
        self.inputs: list[Floats] = []
        self.errors: list[Floats] = []

    def add(self, state: Floats, command: Floats, predicted: Floats, reached: Floats) -> None:
        if not self.inputs:
            self.origin = state
        self.inputs.append(self._inputs(state[None], command[None], predicted[None])[0])
        self.errors.append(self._steps(reached - predicted))
        self._fit(np.array(self.inputs), np.array(self.errors))

    def __call__(self, states: Floats, commands: Floats, predicted: Floats) -> Floats:
        """(N, D), (N, U), (N, D) -> (N, D) what to add to the model's prediction."""
        if not self.inputs:
            return np.zeros_like(states)
        return np.asarray(self._predict(self._inputs(states, commands, predicted)) * self.step)

    def _steps(self, moves: Floats) -> Floats:
        return np.asarray(np.where(self.wraps, short_way(moves), moves) / self.step)

    def _places(self, states: Floats, unit: float | Floats) -> Floats:
        angles, straight = states[:, self.wraps], ((states - self.origin) / self.step / unit)[:, ~self.wraps]
        return np.hstack([straight, np.sin(angles), np.cos(angles)])

    def _inputs(self, states: Floats, commands: Floats, predicted: Floats) -> Floats:
        raise NotImplementedError

    def _fit(self, inputs: Floats, errors: Floats) -> None:
        raise NotImplementedError

    def _predict(self, inputs: Floats) -> Floats:
        raise NotImplementedError


class Neighbours(LearnedError):
    """The mean error of the nearest real steps, which fades over `length` steps."""

    def __init__(self, model: Any, axes: int, controls: int, length: float) -> None:
        super().__init__(model, axes, controls)
        self.length = length

    def _inputs(self, states: Floats, commands: Floats, predicted: Floats) -> Floats:
        return np.hstack([self._places(states, self.length), commands])

    def _fit(self, inputs: Floats, errors: Floats) -> None:
        self.tree, self.known = cKDTree(inputs), np.vstack([errors, np.zeros_like(errors[0])])

    def _predict(self, inputs: Floats) -> Floats:
        gaps, rows = self.tree.query(inputs, _NEIGHBOURS, distance_upper_bound=2.5)
        weights = np.exp(-np.square(gaps))[..., None]
        return np.asarray((weights * self.known[rows]).sum(axis=1) / (weights.sum(axis=1) + 0.1))


class Network(LearnedError):
    """Two hidden layers, which start at no correction and go on learning during a trip."""

    def __init__(self, model: Any, axes: int, controls: int) -> None:
        super().__init__(model, axes, controls)
        self.region = model.region / self.step if hasattr(model, "region") else _REGION / _STEP
        first, last = (
            torch.nn.Linear(2 * axes + self.wraps.sum() + controls, _WIDTH),
            torch.nn.Linear(_WIDTH, axes),
        )
        for weights in last.parameters():
            torch.nn.init.zeros_(weights)
        middle = torch.nn.Tanh(), torch.nn.Linear(_WIDTH, _WIDTH), torch.nn.Tanh()
        self.network = torch.nn.Sequential(first, *middle, last)
        self.adam = torch.optim.Adam(self.network.parameters(), 3e-3, weight_decay=1e-4, fused=True)

    def _inputs(self, states: Floats, commands: Floats, predicted: Floats) -> Floats:
        return np.hstack([self._places(states, self.region), commands, self._steps(predicted - states)])

    def _fit(self, inputs: Floats, errors: Floats) -> None:
        given, wanted = (torch.tensor(part, dtype=torch.float32) for part in (inputs, errors))
        for _ in range(_ADAM_STEPS if len(inputs) % _FIT_EVERY == 0 else 0):
            rows = torch.randint(len(inputs), (_BATCH,))
            self.adam.zero_grad()
            loss: Any = torch.nn.functional.huber_loss(self.network(given[rows]), wanted[rows])
            loss.backward()
            self.adam.step()

    def _predict(self, inputs: Floats) -> Floats:
        with torch.no_grad():
            return np.asarray(self.network(torch.from_numpy(inputs).float()).numpy(), float)


LEARNERS: dict[str, Callable[[Any, int, int], LearnedError]] = {
    "network": Network,
    "near neighbours": partial(Neighbours, length=1.5),
    "far neighbours": partial(Neighbours, length=5.0),
}
