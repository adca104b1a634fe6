"""Measurements that are more than a plain run. Each takes a seed and a row's flags."""

import gc
import os
import re
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from gymnasium.wrappers import TransformAction

from raycmax.driver.bench.costly_model import CostlyModel
from raycmax.driver.bench.drive import Drive, Trip, experiment_of
from raycmax.driver.bench.scaling import measure
from raycmax.driver.bench.timing import side_by_side


def forgetting(seed: int, **flags: Any) -> list[Trip]:
    """The agent forgets everything before each trip."""
    with closing(Drive.of(experiment_of(seed, **flags))) as drive:
        for index in range(drive.loop.settings.repetitions):
            drive.agent.forget()
            drive.loop.begin(index)
            while not (outcome := drive.loop.step()):
                pass
            drive.loop.finish(outcome)
        return drive.trips()


def slow_model(seed: int, model_ms: float, **flags: Any) -> list[Trip]:
    """The model sleeps for each state. A call cannot be broken off, so a cycle may take one state longer."""
    problem = (experiment := experiment_of(seed, **flags)).problem()
    slow = replace(problem, model=CostlyModel(problem.model, model_ms / 1000, "sleep"))
    with closing(Drive(slow, experiment.agent, experiment.settings)) as drive:
        trips, limit = drive.trips(), flags["deadline_ms"] + model_ms
    return [trip | {"late": sum(ms > limit for ms in trip["step_ms"])} for trip in trips]


def slow_robot(seed: int, robot_ms: float, **flags: Any) -> list[Trip]:
    """A move takes its time. `search_ms` is the trained agent's search, with nothing running beside it."""

    def wait(action: int) -> int:
        time.sleep(robot_ms / 1000)
        return action

    problem = (experiment := experiment_of(seed, **flags)).problem()
    slow = replace(problem, env=TransformAction(problem.env, wait, None))
    with closing(Drive(slow, experiment.agent, experiment.settings)) as drive:
        trips, context, robot = drive.trips(), drive.agent.context, drive.robot
    robot.reset(None)
    job = drive.agent.strategy.lookahead(context)
    [seconds] = side_by_side(
        partial(context.search, job.rule, robot.state * 1.0, robot.goal * 1.0, limits=job.limits)
    )
    return [trip | {"search_ms": 1000 * seconds} for trip in trips]


def soak(seed: int, steps: int, **flags: Any) -> list[Trip]:
    """The MiB in use after each fifth of the steps."""
    with closing(Drive.of(experiment_of(seed, **flags))) as drive:
        import ray  # only now, since the pool prepares the environment that Ray reads when it is imported
        from ray._private.internal_api import get_memory_info_reply, get_state_from_address

        [node], readings = drive.agent.pool.nodes(), []
        cluster = get_state_from_address(ray.get_runtime_context().gcs_address)
        for _ in range(5):
            drive.take(steps // 5)
            driver, worker = (psutil.Process(pid).memory_full_info().uss for pid in (None, node.pids[0]))
            store = get_memory_info_reply(cluster).store_stats.object_store_bytes_used
            sizes = {"driver": driver / 2**20, "worker": worker / 2**20, "store": store / 2**20}
            readings.append({"steps": drive.agent.steps, **sizes})
        return readings


def growth(seed: int, steps: int, **flags: Any) -> list[Trip]:
    """The driver's MiB after a tenth of the steps, and after all."""
    with closing(Drive.of(experiment_of(seed, **flags))) as drive:
        readings = {}
        for name, count in (("early", steps // 10), ("late", steps - steps // 10)):
            drive.take(count)
            gc.collect()  # what earlier rows have left
            readings[name] = psutil.Process().memory_info().rss / 2**20
        return [readings | {"steps": steps}]


def start(seed: int, command: str) -> list[Trip]:
    """The seconds of a command with nothing compiled, and the least of three runs after that.

    It finds the tutorial's program as my_robot.py.
    """
    tutorial = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
    with TemporaryDirectory() as folder:
        Path(folder, "my_robot.py").write_text(
            "\n\n".join(re.findall(r"```python\n(.*?)```", tutorial, re.DOTALL))
        )
        environment, seconds = os.environ | {"NUMBA_CACHE_DIR": folder}, []
        for run in range(4):
            began, words = time.perf_counter(), command.format(seed=seed, run=run).split()
            subprocess.run(
                [sys.executable, "-m", "raycmax", *words],
                cwd=folder,
                env=environment,
                check=True,
                capture_output=True,
            )
            seconds.append(time.perf_counter() - began)
    return [{"cold": seconds[0], "warm": min(seconds[1:])}]


def scaling(seed: int, workers: int, **flags: Any) -> list[Trip]:
    """One point of `raycmax bench scaling`, with the seconds of each phase in one repeat.

    `rate` counts searches, so that it serves weak scaling too. `driver_rate` is that without any waiting.
    """
    [point] = measure(None, {**flags, "seed": seed, "workers": [workers]})["points"]
    calls, batch, seconds = point["repeats"][0]["calls"], point["batch"], point["seconds_per_call"]
    rates = {"rate": batch / seconds, "driver_rate": batch / (seconds - point["split"]["search"])}
    phases = {phase: calls * each for phase, each in point["split"].items()}
    return [
        {"calls": calls, "batch": batch, "per_second": point["per_second"]}
        | rates
        | phases
        | (point["work"] or {})
    ]
