"""Each name in `switch_off` takes its part out, and no other."""

from typing import get_args
from unittest.mock import patch

import numpy as np
import pytest

import raycmax
from raycmax.planner.agents.memory.deliberation import Deliberation
from raycmax.planner.agents.memory.exploration import Account, Mode, Trip
from raycmax.planner.outcomes.model import CAREFUL
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import Part
from raycmax.planner.solvers import joint_space, trajectory
from tests import arms, controls
from tests.learner.outcomes.test_terrain import cross_mud
from tests.parts import Bench
from tests.planner.agents.test_continuous import EAST, GOAL, STRIDES, Plane
from tests.support import DETOUR, DOWN, MOVES, RIGHT, UP, Floor

SMOOTH = ("dynamics", "local", "obstacles", "margin", "corridor", "lag")
CONTROL = ("detours", "search", "shield", "novelty", "feedback", "terrain")
ARM = ("roadmap", "calibration")


def smooth_parts(off):
    bench, rng, pose = Bench(Plane(), [0.0, 0.0], GOAL, switch_off=off), np.random.default_rng(0), np.zeros(2)
    plan = Deliberation(bench.solver(), pose, Trip(), Plan.none()).run().plan
    mended = bench.solver().resume(plan, np.array([0.0, 0.3]), CAREFUL)
    for start, gain, rounds in (([1.0, 0], 0.9, 8), ([6.0, 0], 0.7, 3)):
        pose = np.array(start)
        for action in list(range(8)) * rounds:
            bench.observe(pose, action, pose := pose + gain * STRIDES[action] + rng.normal(0, 0.005, 2))
    bench.observe([3.0, 3.0], EAST, [3.0, 3.0])
    fitted = bench.belief.outcomes
    late, pose = Bench(Plane(), [0.0, 0.0], GOAL, switch_off=off), np.array([4.0, 0])
    for action in range(1, 8):
        late.observe(pose, action, pose := pose + STRIDES[action - 1])
    parts = fitted.residual, fitted.local, fitted.obstacles, fitted.margin, mended, late.belief.outcomes.lag
    return dict(zip(SMOOTH, parts, strict=True))


def lattice_parts(off):
    noisy, moving, known = (Bench(Floor(DETOUR), [0, 1], [6, 1], switch_off=off) for _ in range(3))
    for action in [RIGHT, DOWN, UP] * 3:
        noisy.observe([0, 1], RIGHT, np.add([0, 1], MOVES[action]))
    for trip in range(9):
        for x in range(3):
            moving.observe([x, 3], RIGHT, [x + (trip % 2 or not trip), 3], trip=trip)
        moving.learner.end_trip()
    state = (0, 1)
    for action in [DOWN, DOWN, *[RIGHT] * 6, UP, UP]:
        known.observe(state, action, state := np.add(state, MOVES[action]))
    known.observe([1, 0], RIGHT, [1, 0])
    trip = Deliberation(known.solver(), np.array([0.0, 1]), Trip(Account(trips=1)), Plan.none()).run().trip
    return {
        "noise": noisy.belief.outcomes.noise,
        "change": not len(moving.belief.outcomes.failures.steps),
        "risk": known.belief.outcomes.risk,
        "exploration": trip.mode == Mode.EXPLORE,
    }


def control_parts(off):
    agent, followed, roll = raycmax.Agent(controls.Mass(), switch_off=off), [], trajectory.Situation.roll

    def spy(now, around, commands, feedback):
        followed.append((commands.shape[1], feedback.following.any()))
        return roll(now, around, commands, feedback)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trajectory.Situation, "roll", spy)
        state = controls.drive(agent, 1)[0].next_state
    pilot = agent.strategy.pilot
    parts = {"shield": pilot.backup is not pilot.plan, "feedback": followed[0][1]}
    pilot.progress = pilot.progress._replace(waited=100, least=0)
    record = controls.drive(agent, 1, np.array(state))[0]
    trust = agent.context.belief.outcomes.trust
    return parts | {
        "search": record.expansions,
        "novelty": trust.tried is not None,
        "detours": pilot._foresight.detours,
        "terrain": cross_mud(raycmax.Agent(controls.Mass(), switch_off=off)).terrain,
    }


def arm_parts(off):
    agent = raycmax.Agent(model := arms.model_with(arms.WALL, tip="tip"), switch_off=off)
    joints = np.array([arms.START, arms.START + 0.05])
    states, (goal,) = np.hstack([joints, model.workspace(joints) + 0.01]), model.workspace([arms.GOAL])
    agent.observe(states[0], joints[1] - joints[0], None, states[1], goal=goal)
    with patch.object(joint_space, "over_roadmap", wraps=joint_space.over_roadmap) as searched:
        agent.route(states[1], goal)
    return {"roadmap": searched.called, "calibration": agent.context.belief.outcomes.arm is not model.arm}


@pytest.mark.parametrize("part", get_args(Part))
def test_only_that_part_is_missing(part):
    kinds = {SMOOTH: smooth_parts, CONTROL: control_parts, ARM: arm_parts}
    parts = next((find for names, find in kinds.items() if part in names), lattice_parts)((part,))
    assert [name for name, there in parts.items() if not there] == [part]
