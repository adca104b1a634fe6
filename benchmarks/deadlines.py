"""How many control cycles keep `deadline_ms`. Needs a quiet machine; set NUMBA_CACHE_DIR for a cold cache."""

import argparse
import time
from dataclasses import replace
from typing import Any

import numpy as np

import raycmax
from common import table
from raycmax.driver.bench.costly_model import CostlyModel
from raycmax.driver.robot import Robot
from raycmax.worlds.grid import make_grid
from raycmax.worlds.lift import make_lift
from raycmax.worlds.rover import make_rover

WORLDS = {
    "lift": make_lift,
    "slippery grid": lambda seed: make_grid(seed, ice=0.2, slip=0.2),
    "rover": make_rover,
}
SHORTEST_LIMIT = 500


def drive(problem: raycmax.Problem, trips: int, **settings: Any) -> tuple[list[float], list[Any]]:
    """The milliseconds of each `act` plus `observe`, and the repetitions."""
    cycles, limit = [], max(SHORTEST_LIMIT, problem.settings.get("max_steps", 0))
    with raycmax.Agent(problem.model, **settings) as agent:
        robot = Robot(problem, agent.model)
        for trip in range(trips):
            robot.reset(None if trip else settings["seed"])
            if not trip:
                agent.prepare(robot.state, robot.goal)
            while agent.tally.steps < limit:
                state, began = robot.state, time.perf_counter()
                if (action := agent.act(state, robot.goal)) is None:
                    break
                acting, moved = time.perf_counter() - began, robot.step(action)
                began = time.perf_counter()
                agent.observe(state, action, -moved.reward, robot.state, collided=robot.collided)
                cycles.append(1000 * (acting + time.perf_counter() - began))
            agent.end_repetition()
    return cycles, agent.repetitions


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--worlds", nargs="+", default=list(WORLDS))
    options.add_argument("--deadlines", type=float, nargs="+", default=[20, 100])
    options.add_argument("--model-ms", type=float, default=0, help="sleep for each state")
    options.add_argument("--seeds", type=int, nargs="+", default=[200, 201, 202])
    options.add_argument("--trips", type=int, default=10)
    options.add_argument("--workers", type=int, default=0)
    options.add_argument("--agent", default="memory")
    given, rows = options.parse_args(), []
    for world in given.worlds:
        for deadline in given.deadlines:
            cycles, trips = [], []
            for seed in given.seeds:
                problem = WORLDS[world](seed)
                if given.model_ms:
                    problem = replace(
                        problem, model=CostlyModel(problem.model, given.model_ms / 1e3, "sleep")
                    )
                settings = {"agent": given.agent, "workers": given.workers, "deadline_ms": deadline or None}
                more = drive(problem, given.trips, seed=seed, **settings)
                cycles, trips = cycles + more[0], trips + more[1]
            late = int((np.array(cycles) > deadline + given.model_ms).sum())
            arrived = f"{sum(trip.outcome == 'goal' for trip in trips)} of {len(trips)}"
            cost, collisions = (sum(trip[name] for trip in trips) for name in ("cost", "collisions"))
            rows.append(
                [world, deadline, len(cycles), late, f"{max(cycles):.1f}", arrived, round(cost), collisions]
            )
    table(["World", "Deadline", "Cycles", "Late", "Longest", "Arrived", "Cost", "Collisions"], rows)


if __name__ == "__main__":
    main()
