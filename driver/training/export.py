"""A planner's run as demonstrations for the hindsight learners."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.files import replacing, require_writable
from raycmax.common.text import StrPath, file_error
from raycmax.driver.experiment import Experiment
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.storage.journal import read_journal
from raycmax.driver.storage.run_folder import REPETITIONS, read_header, read_steps, require_no_run_file
from raycmax.planner.model.checked_model import build_model


def export_demonstrations(run: StrPath, file: StrPath, model: Any = None) -> int:
    """Write the repetitions that reached their goal to an .npz file, and return the number of episodes.

    A repetition is cut where its goal changes or a step was not observed.

    Args:
        model: Gives `achieved_goal`. By default a built-in world's, or else a state's first axes serve.
    """
    folder, path = Path(run), Path(file)
    header = read_header(folder)
    require_no_run_file(path)
    stored = Experiment.stored_in(folder) if "experiment" in header and model is None else None
    # A table's states are its goals, and making its environment would import what the folder names.
    if stored and stored.built_in and stored.world != "gym":
        model = stored.problem().model
    won = {
        index
        for index, done in enumerate(read_journal(folder / REPETITIONS, Repetition))
        if done.outcome == "goal"
    }
    episodes: list[list[StepRecord]] = []
    steps = (step for step in read_steps(folder) if step.repetition in won and step.goal)
    for _, stretch in groupby(steps, lambda step: (step.repetition, step.goal)):
        for index, step in enumerate(stretch):
            if not index or episodes[-1][-1].next_state != step.state:
                episodes.append([])
            episodes[-1].append(step)
    if not episodes:
        raise file_error(
            folder, None, "no repetition has reached its goal, so there is nothing to demonstrate"
        )
    states = np.array(
        [state for one in episodes for state in (one[0].state, *(step.next_state for step in one))]
    )
    goals = np.array([one[0].goal for one in episodes for _ in range(len(one) + 1)])
    achieve = getattr(None if model is None else build_model(model), "achieved_goal", None)
    arrays: dict[str, Any] = {
        "observation": states,
        "achieved_goal": achieve(states) if achieve else states[:, : goals.shape[1]],
        "desired_goal": goals,
        "action": np.add([step.action for one in episodes for step in one], header.get("first_action", 0)),
        "lengths": list(map(len, episodes)),
    }
    require_writable(path.parent)
    with replacing(path) as opened:
        np.savez_compressed(opened, **arrays)
    return len(episodes)
