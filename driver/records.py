"""What is written down about a run. The fields are those of its JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from raycmax.planner.experience.step import Outcome

Point = list[int | float]


class _Record:
    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True)
class StepRecord(_Record):
    """One real step. The states are as they were measured."""

    repetition: int
    state: Point
    action: int | list[float]
    """An index, or a continuous control."""
    cost: float
    next_state: Point
    goal: Point | None
    terminated: bool
    predicted: Point
    predicted_cost: float | None
    """None where the model forbids the action."""
    discrepancy: bool
    blocked: bool
    """The model predicted a move, and the robot stayed where it was."""
    search: str | None
    """The search that `act` followed in this state; None if it was not asked."""
    value: float | None
    """That search's f."""
    heuristic: float | None
    allowed: list[bool] | None
    expansions: int
    losses: dict[str, float]
    """Each network's latest loss."""
    cost_measured: bool = True
    """False if the cost is the model's."""
    matched: list[Point] | None = None
    """The model's states that `state` and `next_state` were taken for; None if they are those."""
    workspace: list[Point] | None = None
    """Where `model.workspace` puts the state, the next state and the predicted one."""
    succeeded: bool | None = None
    """The environment's own verdict on `next_state`, if it gave one."""
    judged: bool = True
    """False if the step was logged without the model's answer. Its prediction then means nothing."""
    collision: bool | None = None
    """The world's word, or else whether a predicted move was not made. None if it was not recorded."""
    fell: bool | None = None
    """It was terminated away from the goal. None if that was not recorded."""
    collision_inferred: bool = False
    """It is true, but not by the world's word."""
    body: list[list[Point]] | None = None
    """What `Scenery.body` gives for the state and for the next one."""
    goal_place: list[float | None] | None = None
    """Where the goal lies among the states or in the workspace, with None along the axes that it leaves
    open."""
    caution: float | None = None
    """As in the step's `Decision`."""


@dataclass(frozen=True)
class Repetition(_Record):
    outcome: Outcome
    steps: int
    cost: float
    discrepancies: int
    """Steps on which the model was wrong."""
    expansions: int
    """States expanded to choose the actions. The learner's searches are not counted."""
    seconds: float
    search_seconds: float
    learning_seconds: float
    optimal_cost: float | None = None
    """The real optimum of this repetition, where the world knows it."""
    collisions: int | None = None
    """None if the repetition was begun by a version that did not count them."""


@dataclass
class Tally:
    """The repetition in progress."""

    steps: int = 0
    cost: float = 0.0
    discrepancies: int = 0
    expansions: int = 0
    search_seconds: float = 0.0
    learning_seconds: float = 0.0
    collisions: int | None = 0


@dataclass(frozen=True)
class Work:
    """What the workers and the learner have done since the agent was made or loaded."""

    states_on_driver: int = 0
    """Of a costly model, for the robot's own searches. So are the next two."""
    states_on_workers: int = 0
    states_cached: int = 0
    training_jobs: int = 0
    """Batches of searches that made targets."""
    updates: int = 0
    """Adam steps."""


@dataclass(frozen=True)
class RunResult(_Record):
    repetitions: list[Repetition]
    optimal_cost: float | None
    step_cost: float
    """The cost of a typical move in the model."""
    settings: dict[str, Any] = field(repr=False)
    """Those in effect, with the agent's name."""
    work: Work = field(default=Work(), repr=False, compare=False)
    """It varies with the timing, and is no part of the JSON."""

    @property
    def succeeded(self) -> bool:
        return all(repetition.outcome == "goal" for repetition in self.repetitions)

    @property
    def collisions(self) -> int | None:
        """In all; None if some repetition's were not counted."""
        counts = [done.collisions for done in self.repetitions if done.collisions is not None]
        return sum(counts) if len(counts) == len(self.repetitions) else None

    def charged_costs(self) -> list[float]:
        """A cost for each repetition that was asked for. One that failed, or that was never begun after
        a failure, is charged the step limit's cost, or what it really cost if that is more."""
        limit = self.settings["max_steps"] * self.step_cost
        costs = [done.cost if done.outcome == "goal" else max(done.cost, limit) for done in self.repetitions]
        return costs + [limit] * (self.settings["repetitions"] - len(costs))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "repetitions": [Repetition(**done) for done in fields["repetitions"]]})

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "work"}
