"""Robots that learn together, against the same robots alone. Each row of a run is a robot, not a trip."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pallets import with_pallets

import raycmax
from raycmax.driver.bench.drive import Trip
from raycmax.driver.fleet.runs import in_step
from raycmax.driver.loop import Loop
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings
from raycmax.worlds.maps.tasks import connected_region
from raycmax.worlds.race import make_race
from raycmax.worlds.race.car import FRICTION, MASS, SingleTrackCar
from raycmax.worlds.race.env import RaceEnv
from raycmax.worlds.rover import RoverEnv, make_rover
from raycmax.worlds.rover.layout import roomy
from raycmax.worlds.rover.model import RoverModel
from raycmax.worlds.seeds import generator

SLIPS, BIASES, MISMATCH = (0.0, 0.3), (-0.25, 0.25), 0.3
NEAR = 3.0
"""Metres."""


def loop_of(problem: raycmax.Problem, agent: raycmax.Agent, repetitions: int) -> Loop:
    settings = LoopSettings.parse({**problem.settings, "repetitions": repetitions})
    return Loop(Robot(problem, agent.model), agent, settings, raycmax.Watcher())


def in_turn(loops: Sequence[Loop]) -> None:
    """Each sets out when the one before it has ended its first trip. From then on they drive in step."""
    waiting, driving = list(loops), {}
    while waiting or driving:
        if waiting and all(loop.agent.repetitions for loop in driving):
            driving[waiting[0]] = waiting[0].turns()
            del waiting[0]
        for loop, turns in list(driving.items()):
            if next(turns, loop) is loop:
                del driving[loop]
                loop.agent.close()


def own_routes(
    seed: int, map: Path, wheels: list[dict[str, float]], true_model: bool = False
) -> list[raycmax.Problem]:
    """Between far places of their own, among eight rows of pallets."""
    with tempfile.TemporaryDirectory() as folder:
        maps = {"map": map, "real_map": with_pallets(map, seed, folder), "true_model": true_model}
        return [make_rover(seed_of(seed, number), **maps, **own) for number, own in enumerate(wheels)]


def one_row(
    seed: int, map: Path, wheels: list[dict[str, float]], true_model: bool = False
) -> list[raycmax.Problem]:
    """The `rover` world's row of pallets. Each starts and ends in places of its own, near that world's."""
    hall, rng, problems = make_rover(seed, map=map), generator(seed, "stations"), []
    floor = hall.env.truth.floor
    places = floor.states_of(np.argwhere(connected_region(roomy(floor, floor.free)))[:, ::-1])
    for own in wheels:
        start, goal = (
            rng.choice(places[np.linalg.norm(places - end[:2], axis=1) < NEAR])
            for end in (hall.env.pose, hall.env.goal)
        )
        truth, pose = RoverModel(floor, **own), np.append(start, rng.uniform(0, 2 * np.pi))
        env = RoverEnv(truth, partial(_put_back, pose, goal), hall.env.pose_noise)
        problems.append(replace(hall, env=env, model=truth if true_model else hall.model))
    return problems


def _put_back(pose: Any, goal: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    return pose + rng.normal(0, 0.05, 3), goal


def seed_of(seed: int, number: int) -> int:
    return 1000 * seed + number


def rovers(
    seed: int, map: str, layout: str, robots: int = 8, repetitions: int = 3, **flags: Any
) -> list[Trip]:
    """One more joins when the others have finished. Each then does the same alone."""
    rng, lay_out = generator(seed, "wheels"), partial(LAYOUTS[layout], seed, Path(map))
    wheels = [{"slip": rng.uniform(*SLIPS), "bias": rng.uniform(*BIASES)} for _ in range(robots + 1)]
    problems, trips = lay_out(wheels), [repetitions] * robots + [1]
    with raycmax.Fleet(problems[0].model, **flags) as fleet:

        def joining(number: int) -> Loop:
            return loop_of(
                problems[number], fleet.agent(str(number), seed=seed_of(seed, number)), trips[number]
            )

        in_turn(loops := [joining(number) for number in range(robots)])
        results = [*(loop.result() for loop in loops), joining(robots).run()]
    apart = [
        raycmax.run(problem, seed=seed_of(seed, number), repetitions=trips[number], **flags)
        for number, problem in enumerate(problems)
    ]
    true = raycmax.run(lay_out(wheels, true_model=True)[-1], seed=seed_of(seed, robots), repetitions=1)
    return [
        _figures(result)
        | _figures(alone, "alone_")
        | {"true_cost": true.charged_costs()[0]}
        | {"dearer": sum(result.charged_costs()) > sum(alone.charged_costs())}
        | {"much_dearer": sum(result.charged_costs()) > 1.05 * sum(alone.charged_costs())}
        for result, alone in zip(results, apart, strict=True)
    ]


def _figures(result: raycmax.RunResult, prefix: str = "") -> Trip:
    failures = sum(done.outcome != "goal" for done in result.repetitions)
    found = {"cost": sum(result.charged_costs()), "collisions": result.collisions, "failures": failures}
    return {prefix + name: figure for name, figure in found.items()}


LAYOUTS = {"own routes": own_routes, "one row": one_row}


def cars(seed: int, robots: int = 4, repetitions: int = 10, **flags: Any) -> list[Trip]:
    """On one track, each with a friction and a mass of its own. The fleet does half the laps."""
    rng, track, problems = generator(seed, "cars"), make_race(seed), []
    for grip, weight in 1 + MISMATCH * rng.uniform(-1, 1, (robots, 2)):
        car = SingleTrackCar(track.model.circuit, grip * FRICTION, weight * MASS, track.env.car.lag)
        problems.append(replace(track, env=RaceEnv(car, track.env.shown, track.env.flying)))
    with raycmax.Fleet(track.model, **flags) as fleet:
        loops = [
            loop_of(problem, fleet.agent(str(number), seed=seed + number), repetitions // 2)
            for number, problem in enumerate(problems)
        ]
        in_step(loops)
    apart = [
        raycmax.run(problem, seed=seed + number, repetitions=repetitions, **flags)
        for number, problem in enumerate(problems)
    ]
    figures = []
    for result, alone in zip((loop.result() for loop in loops), apart, strict=True):
        laps, lone = result.charged_costs(), alone.charged_costs()
        own = {"best_lap": min(laps), "alone_best_lap": min(lone[: len(laps)]), "alone_last_lap": lone[-1]}
        own |= {"reached": min(laps) <= lone[-1], "alone_reached": min(lone[: len(laps)]) <= lone[-1]}
        figures.append(
            _figures(result) | _figures(alone, "alone_") | own | {"laps": laps, "alone_laps": lone}
        )
    return figures
