"""Rollouts of continuous controls, against the bare model and against `pytorch-mppi`, on one thread."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np
import torch

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.agent import Agent
from raycmax.driver.bench.drive import Drive, experiment_of
from raycmax.driver.bench.timing import Ratio, side_by_side
from raycmax.planner.outcomes.motion import Motion
from raycmax.planner.outcomes.motion_inputs import MOTION

_SAMPLES, _HORIZON, _LEARNING_STEPS = 96, 32, 60
_SECONDS, _WHEELBASE, _HIDDEN = 0.05, 0.3, 32


def _step(states: Floats, controls: Floats) -> tuple[Floats, Floats]:
    reached = np.empty_like(states)
    for row in range(len(states)):
        x, y, heading, speed = states[row]
        reached[row, 0] = x + _SECONDS * speed * np.cos(heading)
        reached[row, 1] = y + _SECONDS * speed * np.sin(heading)
        reached[row, 2] = heading + _SECONDS * speed * controls[row, 0] / _WHEELBASE
        reached[row, 3] = speed + _SECONDS * (controls[row, 1] - speed)
    return reached, np.ones(len(states))


def _torch_step(states: torch.Tensor, controls: torch.Tensor) -> torch.Tensor:
    heading, speed = states[:, 2], states[:, 3]
    rates = (
        speed * heading.cos(),
        speed * heading.sin(),
        speed * controls[:, 0] / _WHEELBASE,
        controls[:, 1] - speed,
    )
    return states + _SECONDS * torch.stack(rates, dim=1)


class CompiledCar:
    control_bounds, periods = ((-0.5, 0), (0.5, 4)), (0, 0, 2 * np.pi, 0)
    step = staticmethod(numba.njit(_step))

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        return np.asarray(np.linalg.norm(states[:, :2] - goals, axis=1) / 4 / _SECONDS)

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return np.asarray(self.heuristic(states, goals) < 2)


def _rolling(agent: Agent, state: Floats, learned: bool) -> Callable[[], Any]:
    model, outcomes = agent.context.model, agent.context.belief.outcomes
    motion: Motion = outcomes.motion  # type: ignore[union-attr]
    assert motion.network
    motion, controls = motion if learned else replace(motion, network=None), len(motion.body.trim)
    commands = np.random.default_rng(0).uniform(-0.3, 0.3, (_HORIZON, _SAMPLES, controls))
    memory = np.zeros((MOTION.lags + 1, controls + 2 * len(state)), np.float32)
    return partial(motion.roll, model, state, memory, commands)


def _on_numpy(world: str) -> Iterator[Ratio]:
    drive = Drive.of(experiment_of(0, world))
    drive.take(_LEARNING_STEPS)
    roll, model = _rolling(drive.agent, drive.robot.state, True), drive.agent.model
    made = roll()
    calls = [*zip(made.states, model.checked_bounds.controls(made.commands), strict=False)]
    seconds = side_by_side(roll, lambda: [model.model.step(*call) for call in calls])
    yield Ratio.of_times(f"rollouts on `{world}`", "the bare model", *seconds, most=2)
    drive.close()


def _mppi(learned: bool) -> Callable[[], Any]:
    """Only its rollouts, with no cost to compute. The learned error is the network of `bench tasks`."""
    from pytorch_mppi import MPPI

    hidden = torch.nn.Linear(6, _HIDDEN), torch.nn.Tanh(), torch.nn.Linear(_HIDDEN, _HIDDEN), torch.nn.Tanh()
    error = torch.nn.Sequential(*hidden, torch.nn.Linear(_HIDDEN, 4)).requires_grad_(False)

    def corrected(states: torch.Tensor, controls: torch.Tensor) -> Any:
        return _torch_step(states, controls) + 0.01 * error(torch.cat([states, controls], dim=1))

    free, noise = torch.zeros(_SAMPLES), torch.eye(2)
    mppi = MPPI(corrected if learned else _torch_step, lambda *_: free, 4, noise, _SAMPLES, _HORIZON)
    mppi.state = torch.zeros(4)
    return partial(mppi._compute_rollout_costs, torch.rand(_SAMPLES, _HORIZON, 2))


def _compiled() -> Iterator[Ratio]:
    with Agent(model := CompiledCar()) as agent:
        state = np.zeros(4)
        for _ in range(_LEARNING_STEPS):
            control = agent.act(state, [30, 10])
            agent.observe(state, control, None, state := model.step(state[None], 0.8 * control[None])[0][0])
        for learned in (False, True):
            seconds = side_by_side(_rolling(agent, state, learned), _mppi(learned))
            rates = (_SAMPLES * _HORIZON / each for each in seconds)
            work = "rollouts on a compiled model" + ", with a learned error" * learned
            yield Ratio(work, "`pytorch-mppi`", next(rates), next(rates), "steps/s", least=10)


def measure() -> Iterator[Ratio]:
    yield from _on_numpy("race")
    if find_spec("rotorpy"):
        yield from _on_numpy("drone")
    if find_spec("pytorch_mppi"):
        yield from _compiled()
