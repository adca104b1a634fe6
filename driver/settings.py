"""Every folder's settings in one flat namespace: a name is the same in Python, in TOML and as a flag."""

from pydantic import Field

from raycmax.learner.settings import LearnerSettings
from raycmax.planner.planning_settings import PlannerSettings
from raycmax.planner.settings import Settings
from raycmax.workers.settings import WorkerSettings


class AgentSettings(WorkerSettings, LearnerSettings, PlannerSettings):
    """The keywords of `Agent`."""


class LoopSettings(Settings):
    """What `run` takes besides."""

    repetitions: int = Field(default=20, ge=1)
    """How many times the task is done."""

    max_steps: int = Field(default=500, ge=1)
    """Real steps after which a repetition has failed. A world may bring its own default."""

    stop_on_failure: bool = False
    """End the run with the first repetition that does not reach its goal."""


class RunSettings(AgentSettings, LoopSettings):
    """All the settings of a run."""
