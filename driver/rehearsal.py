"""Tiny runs that take an agent through all its code, so that nothing is compiled on a real step.

Kernels are compiled for the number of axes and of actions, so the toy model has the real one's.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.planner.outcomes.trust import TRUST

World = Literal["walled", "hurried", "slippery", "continuous"]
_TRIPS, _STEPS = 3, 20
_EXPANSIONS = 1500
"""Enough for a deep search. With many axes, one that finds no way would have no end."""
_GOAL, _WALL, _SIZE = 5, 3, 6


class ToyModel:
    """Actions step along the first two axes of a small box."""

    def __init__(self, axes: int, actions: int, stride: float) -> None:
        moves = np.zeros((actions, axes), type(stride))
        each = np.arange(actions)
        moves[each, each // 2 % min(axes, 2)] = np.where(each % 2, -stride, stride)
        self.moves = moves

    def successors(self, states: Array) -> tuple[Array, Floats]:
        reached = states[:, None] + self.moves
        return reached, np.where(self.is_valid(reached), 1.0, np.inf)

    def is_valid(self, states: Array) -> Bools:
        return np.asarray((np.abs(states) <= _SIZE).all(axis=-1))

    def heuristic(self, states: Array, goals: Array) -> Floats:
        return np.asarray(np.maximum(goals[:, 0] - states[:, 0], 0) / 2)

    def is_goal(self, states: Array, goals: Array) -> Bools:
        return np.asarray(states[:, 0] >= goals[:, 0])


def rehearse(
    make_agent: Callable[..., Any], axes: int, actions: int, expansions: int, on_lattice: bool
) -> None:
    """A robot whose model keeps to a lattice may leave that, but no other comes to one."""
    expansions = min(expansions, _EXPANSIONS)
    worlds: tuple[World, ...] = (
        ("walled", "hurried", "slippery", "continuous") if on_lattice else ("continuous",)
    )
    for world in worlds:
        rng, model = np.random.default_rng(0), ToyModel(axes, actions, 1.0 if world == "continuous" else 1)
        goal = [_GOAL, 0][:axes]  # obstacles lie on its axes
        with make_agent(model, expansions=2 if world == "hurried" else expansions) as agent:
            for action in rng.integers(actions, size=_STEPS * (world == "slippery")):
                agent.observe(np.zeros(axes, int), 0, 1.0, model.moves[action], goal=goal)
            agent.end_repetition("aborted")
            for _ in range(_TRIPS):
                state = np.zeros(axes, model.moves.dtype)
                with suppress(Stuck):
                    while agent.tally.steps < _STEPS and (action := agent.act(state, goal)) is not None:
                        reached = _move(world, model, state, action, rng)
                        agent.observe(state, action, 1.0, reached)
                        state = reached
                agent.end_repetition()


def _move(world: World, model: ToyModel, state: Array, action: int, rng: np.random.Generator) -> Array:
    if world == "slippery" and rng.random() < 0.4:
        action = int(rng.integers(len(model.moves)))
    move = model.moves[action]
    if world == "continuous":
        move = move * (0.6 if state[0] < 1.5 else 0.95) + rng.normal(0, 0.005, len(state))
    reached: Array = state + move
    blocked = abs(reached[0] - _WALL) < 0.6 and len(state) > 1 and abs(reached[1]) < 1.5
    return state if blocked or not model.is_valid(reached) else reached


def rehearse_controls(make_agent: Callable[..., Any], model: Any, start: Floats, goal: Array) -> None:
    """With the user's own model, whose robot falls a little short of it and then bumps into something."""
    with make_agent(model) as agent, suppress(Stuck):
        state, stopped = start, 2 * TRUST.reaction
        for step in range(stopped + 2):
            if (control := agent.act(state, goal)) is None:
                return
            reached, costs = model.checked_step(state[None], control[None])
            move = agent.context.model.space.difference(reached[0], state) if costs[0] < np.inf else 0
            agent.observe(state, control, None, state := state + 0.9 * move, collided=step == stopped)
        agent.strategy.warm_up(agent.context)
