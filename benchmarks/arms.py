"""MotionBenchMaker's Panda problems. A seed is a problem's number, from 1 to 100, in each scene of `folder`.

The real world is judged by MuJoCo's own checks, and not by the planner's.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from rrt_connect import RrtConnect

import raycmax
from raycmax.common.arrays import Floats
from raycmax.driver.bench.drive import Trip
from raycmax.planner.search.joints.shortening import divided
from raycmax.worlds.arm import ArmOptions, make_arm
from raycmax.worlds.arms.cell import Cell, read_cell, read_request

_SUBSTEP, _MOST_STEPS, _MOST_CONTACTS = 0.005, 2000, 100
"""Radians between the real world's checks; and where a trip is given up."""
_REFERENCES = 3
"""The length with the true scene is the least of so many seeds'."""


class Problem:
    def __init__(self, folder: Path, scene: Path, number: int) -> None:
        self.scene = scene.name.removesuffix("_panda")
        self.files = {"robot": folder / "panda_spherized.urdf", "srdf": folder / "panda.srdf"}
        self.files |= {name: scene / f"{name}{number:04}.yaml" for name in ("scene", "request")}
        self.cell = read_cell(*list(self.files.values())[:3])
        self.model = raycmax.ArmModel(self.cell)
        ends = read_request(self.files["request"])
        self.start, self.goal = (np.array([end[joint] for joint in self.model.joints]) for end in ends)
        self.physics = self.cell.spec.compile()
        self.data = mujoco.MjData(self.physics)

    def is_free(self, state: Any) -> bool:
        self.data.qpos[:] = state
        mujoco.mj_kinematics(self.physics, self.data)
        mujoco.mj_collision(self.physics, self.data)
        return not self.data.ncon

    def move(self, state: Floats, control: Floats) -> tuple[Floats, bool]:
        """To the last free state, and whether something was in the way."""
        count = int(np.linalg.norm(control) / _SUBSTEP) + 1
        for done in range(count):
            if not self.is_free(state + control * (done + 1) / count):
                return state + control * done / count, True
        return state + control, False

    def without(self, everything: bool) -> Cell | None:
        """Its objects, or else the first on the straight way. None if that meets none."""
        for state in np.linspace(self.start, self.goal, 500):
            if not self.is_free(state):
                for body in self.physics.geom_bodyid[self.data.contact.geom.ravel()]:
                    if (name := self.physics.body(body).name) not in self.cell.links:
                        spec = self.cell.spec.copy()
                        for geom in spec.geoms if everything else spec.body(name).geoms:
                            if geom.parent.name not in self.cell.links:
                                geom.contype = geom.conaffinity = 0
                        return replace(self.cell, spec=spec)
        return None


def problems(folder: str, number: int, scenes: str = "*") -> Iterator[Problem]:
    """Those whose start and goal are free."""
    found = sorted(Path(folder).glob(f"problems/{scenes}"))
    if not found:
        raise raycmax.InputError(f"{folder} has no problems/; see the top of arms.toml")
    for problem in (Problem(Path(folder), scene, number) for scene in found):
        if problem.is_free(problem.start) and problem.is_free(problem.goal):
            yield problem


def _length(states: Floats) -> float:
    return float(np.linalg.norm(np.diff(states, axis=0), axis=1).sum())


def known(seed: int, folder: str, planner: str = "raycmax", scenes: str = "*", **settings: Any) -> list[Trip]:
    """One query of each problem. `planner` may also be "ompl", or "ompl-mujoco" with MuJoCo's checks."""
    trips = []
    for problem in problems(folder, seed, scenes):
        states: Floats | None = None
        if planner == "raycmax":
            with raycmax.Agent(problem.model, seed=seed, **settings) as agent:
                agent.prepare(problem.start, problem.goal, compile_all=not trips)
                began = time.perf_counter()
                with suppress(raycmax.Stuck):
                    states = agent.route(problem.start, problem.goal).states
                seconds = time.perf_counter() - began
        else:
            rival = RrtConnect(
                problem.model, problem.is_free if planner == "ompl-mujoco" else None, **settings
            )
            began = time.perf_counter()
            states, seconds = rival.plan(problem.start, problem.goal), time.perf_counter() - began
        trip = {
            "scene": problem.scene,
            "outcome": "stuck",
            "step_ms": [1e3 * seconds],
            "length": 0.0,
            "cut": 0,
        }
        if states is not None:
            cut = any(problem.move(*move)[1] for move in zip(states, np.diff(states, axis=0), strict=False))
            trip |= {"outcome": "goal", "length": _length(states), "cut": int(cut)}
        trips.append(trip)
    return trips


def _drive(problem: Problem, agent: raycmax.Agent, stops: bool, bumper: bool) -> Trip:
    state, length, contacts, seconds = problem.start, 0.0, 0, []
    while len(seconds) < _MOST_STEPS and contacts < _MOST_CONTACTS:
        began = time.perf_counter()
        try:
            control = agent.act(state, problem.goal)
        except raycmax.Stuck:
            control = None
        seconds.append(time.perf_counter() - began)
        if control is None:
            break
        reached, touched = problem.move(state, control)
        reached, began = state if touched and not stops else reached, time.perf_counter()
        agent.observe(state, control, None, reached, collided=touched if bumper else None)
        seconds[-1] += time.perf_counter() - began
        length, contacts, state = length + float(np.linalg.norm(reached - state)), contacts + touched, reached
    outcome = agent.end_repetition().outcome
    return {
        "outcome": outcome,
        "length": length,
        "contacts": contacts,
        "step_ms": [1e3 * each for each in seconds],
    }


def _replan(problem: Problem, rival: RrtConnect) -> Trip:
    trail, length, contacts, seconds, touched = [problem.start], 0.0, 0, [], True
    while touched and contacts < _MOST_CONTACTS:
        began = time.perf_counter()
        states = rival.plan(trail[-1], problem.goal)
        seconds.append(time.perf_counter() - began)
        if states is None:
            break
        for target in divided(states, problem.model.max_step / 2)[1:]:
            reached, touched = problem.move(trail[-1], target - trail[-1])
            length += float(np.linalg.norm(reached - trail[-1]))
            trail.append(reached)
            if touched:
                contacts, length = contacts + 1, length + _length(np.array(rival.back_off(trail)))
                break
    outcome = "stuck" if touched else "goal"
    return {
        "outcome": outcome,
        "length": length,
        "contacts": contacts,
        "step_ms": [1e3 * each for each in seconds],
    }


def hidden(
    seed: int,
    folder: str,
    radius: float | None = None,
    scenes: str = "*",
    stops: bool = True,
    bumper: bool = True,
    everything: bool = False,
    count: int = 3,
    **settings: Any,
) -> list[Trip]:
    """`count` trips of each problem, with the first object on the straight way left out of the model.

    Args:
        radius: RRT-Connect plans, and keeps so many radians from each state in which it has touched.
        stops: The arm moves up to what it touches. Otherwise such a step is not made at all.
        everything: The model has none of the objects.
    """
    found = []
    for problem in problems(folder, seed, scenes):
        if not (cell := problem.without(everything)):
            continue
        best = np.inf
        for each in range(_REFERENCES):
            with raycmax.Agent(problem.model, seed=each) as knowing:
                knowing.prepare(problem.start, problem.goal, compile_all=not (found or each))
                best = min(best, _length(knowing.route(problem.start, problem.goal).states))
        if radius:
            rival = RrtConnect(raycmax.ArmModel(cell), radius=radius, **settings)
            made = [_replan(problem, rival) for _ in range(count)]
        else:
            with raycmax.Agent(raycmax.ArmModel(cell), seed=seed, **settings) as agent:
                made = [_drive(problem, agent, stops, bumper) for _ in range(count)]
        first, last = made[0], made[-1]
        clean, near = last["outcome"] == "goal" and not last["contacts"], last["length"] <= 1.15 * best
        found.append(
            {
                "scene": problem.scene,
                "outcome": first["outcome"],
                "contacts": first["contacts"],
                "last_arrived": int(last["outcome"] == "goal"),
                "last_clean": int(clean),
                "last_near": int(near and last["outcome"] == "goal"),
                "last_ratio": last["length"] / best * (last["outcome"] == "goal"),
                "step_ms": [each for trip in made for each in trip["step_ms"]],
            }
        )
    return found


def loaded(seed: int, folder: str, scenes: str = "*", count: int = 3, **flags: Any) -> list[Trip]:
    """The `arm` world on each problem, whose goal is where the request puts the point between the fingers."""
    found, options = [], {name: flags.pop(name) for name in flags.keys() & ArmOptions.model_fields.keys()}
    for problem in problems(folder, seed, scenes):
        made = make_arm(seed, **problem.files, tip="panda_grasptarget", **{"hidden": 0} | options)
        ends = _Ends()
        done = raycmax.run(
            made.env, made.model, repetitions=count, max_steps=1000, watcher=ends, seed=seed, **flags
        )
        later = done.repetitions[1:]
        misses = [float(np.linalg.norm(np.subtract(end[-3:], made.env.goal))) for end in ends.states[1:]]
        found.append(
            {
                "scene": problem.scene,
                "outcome": done.repetitions[0].outcome,
                "contacts": done.repetitions[0].collisions,
                "later_contacts": sum(trip.collisions for trip in later),
                "later_within": int(all(trip.outcome == "goal" for trip in later) and max(misses) <= 0.005),
            }
        )
    return found


class _Ends(raycmax.Watcher):
    def __init__(self) -> None:
        self.states: list[Any] = []
        self._last: Any = [np.inf] * 3

    def step(self, record: raycmax.StepRecord) -> None:
        self._last = record.next_state

    def repetition(self, index: int, repetition: raycmax.Repetition) -> None:
        self.states.append(self._last)
