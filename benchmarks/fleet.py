"""Robots that learn together, against the same robots alone."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pallets import with_pallets

import raycmax
from raycmax.driver.bench.drive import Trip
from raycmax.driver.fleet.runs import in_step
from raycmax.driver.loop import Loop
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings
from raycmax.worlds.race import make_race
from raycmax.worlds.race.car import FRICTION, MASS, SingleTrackCar
from raycmax.worlds.race.env import RaceEnv
from raycmax.worlds.rover import make_rover
from raycmax.worlds.seeds import generator

SLIPS, BIASES, MISMATCH = (0.0, 0.3), (-0.25, 0.25), 0.3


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


def rovers(
    seed: int,
    map: str,
    robots: int = 8,
    repetitions: int = 5,
    random_tasks: bool = False,
    alone: bool = True,
    **flags: Any,
) -> list[Trip]:
    """Among rows of pallets that the map lacks. One more joins when the others have finished."""
    rng, seeds = generator(seed, "wheels"), [1000 * seed + number for number in range(robots + 1)]
    wheels = [{"slip": rng.uniform(*SLIPS), "bias": rng.uniform(*BIASES)} for _ in seeds]
    with tempfile.TemporaryDirectory() as folder:
        maps = {
            "map": Path(map),
            "real_map": with_pallets(Path(map), seed, folder),
            "random_tasks": random_tasks,
        }
        problems = [make_rover(each, **maps, **own) for each, own in zip(seeds, wheels, strict=True)]
        truth = make_rover(seeds[-1], **maps, **wheels[-1], true_model=True)
    with raycmax.Fleet(problems[0].model, **flags) as fleet:
        loops = [
            loop_of(problem, fleet.agent(str(each), seed=each), repetitions)
            for problem, each in zip(problems[:-1], seeds, strict=False)
        ]
        in_turn(loops)
        late = loop_of(problems[-1], fleet.agent("late", seed=seeds[-1]), 1).run()
    together = [loop.result() for loop in loops]
    figures = {
        "collisions": sum(result.collisions or 0 for result in together),
        "failed": sum(done.outcome != "goal" for result in [*together, late] for done in result.repetitions),
        "costs": [sum(result.charged_costs()) for result in together],
        "late_cost": late.charged_costs()[0],
        "late_collisions": late.collisions,
        "true_cost": raycmax.run(truth, seed=seeds[-1], repetitions=1).charged_costs()[0],
    }
    if alone:
        apart = [
            raycmax.run(problem, seed=each, repetitions=repetitions, **flags)
            for problem, each in zip(problems[:-1], seeds, strict=False)
        ]
        lone = raycmax.run(problems[-1], seed=seeds[-1], repetitions=1, **flags)
        figures |= {
            "apart_collisions": sum(result.collisions or 0 for result in apart),
            "apart_costs": [sum(result.charged_costs()) for result in apart],
            "lone_late_cost": lone.charged_costs()[0],
            "lone_late_collisions": lone.collisions,
        }
    return [figures]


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
    return [
        {
            "crashed": sum(done.outcome != "goal" for done in loop.result().repetitions),
            "laps": loop.result().charged_costs(),
            "apart_crashed": sum(done.outcome != "goal" for done in alone.repetitions),
            "apart_laps": alone.charged_costs(),
        }
        for loop, alone in zip(loops, apart, strict=True)
    ]
