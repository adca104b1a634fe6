"""Makes a run folder from a bag."""

from pathlib import Path

from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.driver.agent import Agent
from raycmax.driver.agents import DEFAULT_AGENT
from raycmax.driver.experiment import Experiment
from raycmax.driver.ros.learning import BagSummary, read_lesson
from raycmax.driver.ros.settings import BagSettings
from raycmax.driver.runs import split_settings
from raycmax.driver.storage.run_folder import RunFolder, holds_run
from raycmax.planner.model.checked_model import build_model


def save_learned(bag: Path, experiment: Experiment, settings: BagSettings, out: Path) -> BagSummary:
    """The model is that of the experiment's world, so that a run of that world can start from `out`."""
    if experiment.built_in and not experiment.options.get("map"):
        raise InputError("learn needs --map, the ROS map that the robot was localised on")
    if holds_run(out):
        raise file_error(out, None, "it holds a run already; choose another folder")
    model = build_model(experiment.problem().model)
    lesson = read_lesson(bag, model, settings)
    with Agent(model, experiment.agent or DEFAULT_AGENT, **split_settings(experiment.settings)[1]) as agent:
        agent.record_in(RunFolder(out, new=True), map=experiment.options.get("map"))
        lesson.teach(agent)
    return lesson.summary
