"""Asynchronous against synchronous learning, and memory over a long run. Needs a quiet machine."""

import argparse
import time
from statistics import median
from typing import Any

import numpy as np
import psutil

import raycmax
from common import table
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.grid import make_grid
from raycmax.worlds.lift import make_lift

ROBOT_SECONDS = 0.05


def drive(agent: raycmax.Agent, problem: raycmax.Problem, pause: float) -> tuple[float, list[float]]:
    """One repetition: its cost, and the milliseconds that each step spent in `act` plus `observe`."""
    observation, waits = problem.env.reset()[0], []
    while len(waits) < problem.settings["max_steps"]:
        state, began = observation["observation"], time.perf_counter()
        action = agent.act(state, observation["desired_goal"])
        if action is None:
            return agent.end_repetition().cost, waits
        acted = time.perf_counter()
        observation, reward, *_ = problem.env.step(action)
        time.sleep(max(0.0, acted + pause - time.perf_counter()))
        moved = time.perf_counter()
        agent.observe(state, action, -float(reward), observation["observation"])
        waits.append(1000 * (acted - began + time.perf_counter() - moved))
    return agent.end_repetition("step-limit").cost, waits


def latency(name: str, seeds: range) -> list[list[Any]]:
    rows = []
    for asynchronous in (False, True):
        total, waits, searches = 0.0, [], []
        for seed in seeds:
            problem = make_lift(seed)
            # A synchronous run is the same with any workers and any robot speed, so it need not wait.
            with raycmax.Agent(
                problem.model, name, seed=seed, workers=int(asynchronous), asynchronous=asynchronous
            ) as agent:
                for _ in range(20):
                    cost, steps = drive(agent, problem, ROBOT_SECONDS * asynchronous)
                    total, waits = total + cost, waits + steps
            searches += lone_searches(agent, problem)
        mode = "asynchronous, 1 worker" if asynchronous else "synchronous"
        rows.append(
            [
                f"`{name}`",
                mode,
                f"{total:.0f}",
                *(f"{ms:.1f}" for ms in (median(searches), median(waits), np.quantile(waits, 0.99))),
            ]
        )
    return rows


def lone_searches(agent: raycmax.Agent, problem: raycmax.Problem) -> list[float]:
    """Milliseconds of the trained agent's search from the start, with nothing running beside it."""
    observation, job, times = problem.env.reset()[0], agent.strategy.lookahead(agent.context), []
    state, goal = observation["observation"] * 1.0, observation["desired_goal"] * 1.0
    for _ in range(5):
        began = time.perf_counter()
        agent.context.search(job.rule, state, goal, limits=job.limits)
        times.append(1000 * (time.perf_counter() - began))
    return times


def soak(steps: int) -> None:
    """Few expansions and ever new tasks, so that the networks are trained and broadcast at every step."""
    problem, rows = make_grid(0, size=24, random_tasks=True, hidden_walls=0.05), []
    with raycmax.Agent(
        problem.model, "cmaxpp", workers=1, updates_per_step=1, rollout_steps=2, value_batch=16
    ) as agent:
        [node] = agent.pool.nodes()
        while agent.steps < steps:
            drive(agent, problem, 0.0)
            if agent.steps >= (len(rows) + 1) * steps / 5:
                driver, worker = (psutil.Process(pid).memory_full_info() for pid in (None, node.pids[0]))
                sizes = (driver.uss, worker.uss, object_store_bytes())
                rows.append([f"{agent.steps:,}", *(f"{size / 2**20:.1f}" for size in sizes)])
    table(["Steps", "Driver (MiB)", "Worker (MiB)", "Object store (MiB)"], rows)


def object_store_bytes() -> int:
    import ray
    from ray._private.internal_api import get_memory_info_reply, get_state_from_address

    state = get_state_from_address(ray.get_runtime_context().gcs_address)
    return int(get_memory_info_reply(state).store_stats.object_store_bytes_used)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("section", choices=["latency", "soak"])
    options.add_argument("--agent", default="memory")
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--steps", type=int, default=20_000)
    arguments = options.parse_args()
    if arguments.section == "soak":
        soak(arguments.steps)
        return
    raycmax.run(make_lift(0), agent=arguments.agent, repetitions=1, max_steps=30)  # loads the compiled code
    with open_pool(None, WorkerSettings(workers=1)):  # keeps one Ray up for all the runs
        rows = latency(arguments.agent, range(200, 200 + arguments.seeds))
    table(["Agent", "Mode", "Total cost", "Lone search (ms)", "Step, median", "Step, 99th percentile"], rows)


if __name__ == "__main__":
    main()
