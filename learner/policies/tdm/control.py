"""Acting on a temporal difference model, and probing it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from raycmax.common.arrays import Array, Ints
from raycmax.learner.adam import Adam
from raycmax.learner.policies.collection import Actor, EpisodeSpec, Policy
from raycmax.learner.policies.networks import tensor
from raycmax.learner.policies.replaying import Exploration
from raycmax.learner.policies.spaces import Spaces
from raycmax.learner.policies.tdm.model import TdmModel, merge, states_of

_PROBE_RATE, _PROBE_STEPS = 0.1, 100
_PROBE_MISS = 0.1
"""For each axis, in units of 1 / c. Within reach V is flat, and a goal would drift on with its errors."""


def descend(
    loss: Callable[[Tensor], Tensor],
    start: Tensor,
    bounds: Tensor,
    rate: float,
    steps: int,
    enough: float = -np.inf,
) -> Tensor:
    """Adam on each row of `start`, within `bounds` (2, ...), until that row's loss is low `enough`.

    The rate falls to 0, since these losses have a kink at their best.
    """
    point = start.clone()
    adam = Adam(point.view(-1), rate)
    for step in range(steps):
        adam.rate, trial = rate * (1 - step / steps), point.clone().requires_grad_()
        losses = loss(trial)
        adam.step(torch.autograd.grad(losses.sum(), trial)[0].reshape(-1))
        point.clamp_(*bounds)[losses <= enough] = trial.detach()[losses <= enough]
    return point


def _by_lbfgs(
    loss: Callable[[Tensor], Tensor], start: Tensor, bounds: Tensor, rate: float, steps: int
) -> Tensor:
    def with_gradient(flat: Array) -> tuple[float, Array]:
        trial = tensor(flat).view_as(start).requires_grad_()
        total = loss(trial).sum()
        return total.item(), torch.autograd.grad(total, trial)[0].double().numpy().ravel()

    limits = list(zip(*(bound.expand_as(start).ravel().tolist() for bound in bounds), strict=True))
    first = start.double().numpy().ravel()
    found = minimize(
        with_gradient, first, jac=True, method="L-BFGS-B", bounds=limits, options={"maxiter": steps}
    )
    return tensor(found.x).view_as(start)


def random_actions(spaces: Spaces, rng: np.random.Generator, *shape: int) -> Tensor:
    if spaces.discrete:
        return tensor(rng.integers(spaces.actions, size=shape))
    return tensor(rng.uniform(-1, 1, (*shape, spaces.actions)))


def shoot(
    step: Callable[[Tensor, Tensor], Tensor], state: Tensor, goal: Tensor, weights: Tensor, sequences: Tensor
) -> Tensor:
    """The first action of the best of `sequences` (H, N, ...), under the model `step(states, actions)`."""
    states, costs = state.expand(sequences.shape[1], -1), torch.zeros(sequences.shape[1])
    for actions in sequences:
        states = step(states, actions)
        costs += (weights * (states[:, -len(weights) :] - goal)).square().sum(1)
    return sequences[0, costs.argmin()]


@dataclass(frozen=True)
class TdmPolicy(Policy):
    spaces: Spaces
    model: TdmModel
    exploration: Exploration
    goal_bounds: Tensor
    """(2, G) around all that was achieved. An optimiser would exploit the critic's errors beyond it."""
    goal_entries: Ints
    """(G,) where each axis of the goal stands in the observation, or −1."""

    def actor(self, spec: EpisodeSpec) -> Actor:
        settings, choose, steps = self.model.settings, self.exploration.start(spec), count()
        rng, kept = np.random.default_rng([spec.seed, 2]), dict[str, Tensor]()

        def act(seen: dict[str, Array]) -> dict[str, Any]:
            tau = settings.max_tau - next(steps) % (settings.max_tau + 1) * settings.tau_cycles
            state, goal = tensor(states_of(seen)), tensor(seen["goal"])
            ways = {
                "policy": lambda: self.model.best(merge(state, goal, tau))[0],
                "shooting": lambda: self._shoot(state, goal, rng),
                "collocation": lambda: self._collocate(state, goal, rng, kept),
            }
            return {"action": choose(lambda: ways[settings.acting]().numpy()), "tau": tau}

        return act

    def _shoot(self, state: Tensor, goal: Tensor, rng: np.random.Generator) -> Tensor:
        model, settings = self.model, self.model.settings

        def step(states: Tensor, actions: Tensor) -> Tensor:
            queries = merge(states, goal.expand(len(states), -1), 0)
            return model.predicted(queries, model.outputs(queries, actions))[:, 0]

        sequences = random_actions(self.spaces, rng, settings.shooting_horizon, settings.shooting_samples)
        return shoot(step, state, goal, model.scales.weights, sequences)

    def _collocate(
        self, state: Tensor, goal: Tensor, rng: np.random.Generator, kept: dict[str, Tensor]
    ) -> Tensor:
        """The unknowns (N, J, G + A) are each waypoint, as an offset in units of 1 / c, and its action.
        Discrete actions stay as they were drawn."""
        model, settings, size = self.model, self.model.settings, self.spaces.goals
        shape, scale = (settings.collocation_starts, settings.waypoints), model.scales.reward_scale
        here, drawn = model.achieved(state), random_actions(self.spaces, rng, *shape)
        free = drawn.new_zeros((*shape, 0), dtype=torch.float32) if self.spaces.discrete else drawn
        entries = torch.from_numpy(np.append(self.goal_entries, np.arange(-size, 0) % state.shape[1]))
        known = entries >= 0

        def costs(unknowns: Tensor) -> Tensor:
            waypoints = here + unknowns[..., :size] / scale
            actions = drawn if self.spaces.discrete else unknowns[..., size:]
            origins = state.expand(*shape, -1).clone()  # what a waypoint does not fix stays as it is now
            origins[:, 1:, entries[known]] = waypoints[:, :-1].repeat(1, 1, 2)[..., known]
            steps = origins.flatten(0, 1), actions.flatten(0, 1), waypoints.flatten(0, 1)
            feasible = model.feasibility(*steps, settings.collocation_tau)
            misses = (scale * model.scales.weights * (waypoints - goal)).square().sum((1, 2))
            return misses - settings.feasibility_weight * scale * feasible.view(shape).sum(1)

        limits = torch.tensor([[-1.0], [1.0]]).expand(2, free.shape[2])
        bounds = torch.cat([(self.goal_bounds - here) * scale, limits], 1)
        first = ((kept.get("waypoints", here) - here) * scale).expand(*shape, size)
        optimise = descend if settings.collocation_optimiser == "adam" else _by_lbfgs
        start = torch.cat([first, free], 2).clamp(*bounds)
        found = optimise(costs, start, bounds, settings.collocation_rate, settings.collocation_steps)
        best = costs(found).argmin()
        if settings.keep_waypoints:
            kept["waypoints"] = here + found[best, :, :size] / scale
        return drawn[best, 0] if self.spaces.discrete else found[best, 0, size:]

    def reachable_goals(self, states: Tensor, starts: Tensor, taus: Tensor | int) -> Tensor:
        """(B, G): the goals `starts`, moved uphill in V until the model takes them to be within reach."""
        model, scale = self.model, self.model.scales.reward_scale
        bounds = self.goal_bounds * scale

        def misses(scaled: Tensor) -> Tensor:
            return -model.best_values(merge(states, scaled / scale, taus)).sum(1)

        return (
            descend(
                misses,
                (starts * scale).clamp(*bounds),
                bounds,
                _PROBE_RATE,
                _PROBE_STEPS,
                _PROBE_MISS * self.spaces.goals,
            )
            / scale
        )
