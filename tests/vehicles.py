"""The benchmarks' small vehicles, and a loop that drives any problem by hand."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from raycmax.driver.robot import Robot

vehicles = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/vehicles.py")))


def trip(agent, problem, steps, seed=0, end=True):
    """Returns the records of at most so many steps."""
    robot, records = Robot(problem, agent.model), []
    robot.reset(seed)
    while len(records) < steps and (control := agent.act(state := robot.state, robot.goal)) is not None:
        moved = robot.step(control)
        records.append(
            agent.observe(state, control, None, robot.state, moved.terminated, collided=robot.collided)
        )
        if moved.terminated:
            break
    if end:
        agent.end_repetition()
    return records


def column(records, name):
    return np.array([record[name] for record in records])
