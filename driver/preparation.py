"""What `Agent.prepare` does, so that no real step has to."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.driver.agents import AGENTS, DEFAULT_AGENT, make_strategy
from raycmax.driver.core.controller import Controller
from raycmax.driver.rehearsal import rehearse, rehearse_controls
from raycmax.driver.settings import AgentSettings
from raycmax.learner.outcomes.lattice import Lattice
from raycmax.planner.model.calibration import snapped
from raycmax.planner.search.lockstep import Limits

_CHOICES_OF_CODE = ("values", "q_target", "v_target", "device")


def wake(controller: Controller, goal: Array) -> None:
    """Build the learner, and have each worker call the model."""
    controller.prepare_values(controller.scaling.model_for(goal), controller.origin, goal.astype(np.float64))
    controller.shared.wake_workers(controller.space.native(controller.origin))


def compile_everything(
    make_agent: Callable[..., Any], name: str, controller: Controller, goal: Array
) -> None:
    """Run the model's code and the agent's, without changing what the agent knows."""
    model, space = controller.scaling.model_for(goal), controller.space
    states, goals = np.tile(controller.origin, (2, 1)), np.tile(goal.astype(np.float64), (2, 1))
    job = replace(controller.strategy.lookahead(controller.context), limits=Limits(2, width=2))
    snapshot = controller.context.snapshot(frame=controller.scaling.frame_for(goal))
    job(controller.shared, snapshot, (states[:1], goals[:1]))
    model.estimate(states, goals)
    model.is_valid(snapped(model.raw, states))
    controller.learner.values.warm_up()
    controller.strategy.warm_up(controller.context)

    choices = tuple((setting, controller.settings[setting]) for setting in _CHOICES_OF_CODE)
    if model.bounds:
        rehearse_controls(make_agent, model.raw, controller.origin, goal)
    else:
        known = name if name in AGENTS else DEFAULT_AGENT
        on_lattice = controller.learner.states_repeat or bool(Lattice.of(model, controller.origin))
        _rehearse_once(make_agent, known, choices, space.axes, space.actions, on_lattice)
    if controller.cycle:
        # A full collection walks all that PyTorch and Numba have imported, which takes longer than a cycle.
        gc.unfreeze()  # or earlier agents would never be collected
        gc.collect()
        gc.freeze()


@cache
def _rehearse_once(
    make_agent: Callable[..., Any],
    name: str,
    choices: tuple[tuple[str, Any], ...],
    axes: int,
    actions: int,
    on_lattice: bool,
) -> None:
    expansions = AgentSettings.parse(make_strategy(name).defaults).expansions
    rehearse(partial(make_agent, agent=name, **dict(choices)), axes, actions, expansions, on_lattice)
