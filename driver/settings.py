"""Every folder's settings in one flat namespace: a name is the same in Python, in TOML and as a flag."""

from pydantic import Field

from raycmax.common.settings import Settings
from raycmax.learner.settings import LearnerSettings
from raycmax.planner.settings import PlannerSettings
from raycmax.workers.settings import WorkerSettings


class DriverSettings(Settings):
    asynchronous: bool = False
    """Train beside the robot, so that a real step waits only for its own search. Not reproducible."""

    max_staleness: int = Field(default=16, ge=1)
    """Targets that arrive in the background are dropped if their snapshot is more updates old than this."""

    max_calls: int = Field(default=64, ge=1)
    """With `asynchronous` or a deadline, the most training calls that are with the workers at once."""

    model_batch: int | None = Field(default=None, ge=0)
    """The states in one call of a costly model, whose answers are cached and whose calls the workers share.
    With 0 the model counts as cheap, and gets neither. By default it follows from timing the model."""

    successor_megabytes: float = Field(default=256.0, ge=0)
    """The most memory for a costly model's successors."""

    first_expansions: int | None = Field(default=None, ge=0)
    """The expansions after which `act` gives its best action so far. They double each time that this happens.
    Such an action may lead into a dead end, and `memory` asks the model less for its margins.
    By default, and with 0, there is no limit."""

    clearance: float | None = Field(default=None, gt=0)
    """How far moves keep from sensed points, in the workspace's units: by default half a move.
    A map's model uses its own radius or footprint. An arm keeps 0.01 m, also from its scene."""

    checkpoint_seconds: float = Field(default=30.0, ge=0)
    """The time between checkpoints in a run folder. Steps are on disk at once, whatever this is."""

    tensorboard: bool = False
    """Also write TensorBoard logs into the run folder."""


class AgentSettings(DriverSettings, WorkerSettings, LearnerSettings, PlannerSettings):
    """The keywords of `Agent`."""


class LoopSettings(Settings):
    """What `run` takes besides."""

    repetitions: int = Field(default=20, ge=1)
    """How many times the task is done."""

    max_steps: int = Field(default=500, ge=1)
    """Real steps after which a repetition has failed.
    A world's own default, or a longer `TimeLimit`, replaces this one."""

    stop_on_failure: bool = False
    """End the run with the first repetition that does not reach its goal."""


class RunSettings(AgentSettings, LoopSettings):
    """All the settings of a run."""
