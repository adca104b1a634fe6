"""The agent as users hold it: checked arguments in, actions and records out."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from numbers import Real
from pathlib import Path
from types import EllipsisType
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from raycmax.driver.agents import DEFAULT_AGENT, AgentChoice, make_strategy, name_of_choice
from raycmax.driver.arguments import checked_action, checked_cost, checked_mask, goals_for
from raycmax.driver.core import Core
from raycmax.driver.lazy_core import LazyCore
from raycmax.driver.records import Repetition, StepRecord, Tally
from raycmax.driver.references import resolve_function
from raycmax.driver.route import Route, route_of
from raycmax.driver.settings import AgentSettings, LoopSettings
from raycmax.driver.step_records import Decided, describe_step
from raycmax.driver.storage.checkpoint import write_checkpoint
from raycmax.driver.storage.ledger import Ledger
from raycmax.driver.storage.model_change import capture, fingerprint_of
from raycmax.driver.storage.recorder import Recorder, require_tensorboard
from raycmax.driver.storage.recovery import Stored
from raycmax.driver.storage.run_folder import CHECKPOINT, RunFolder, holds_run, open_folder
from raycmax.planner.calibration import snapped
from raycmax.planner.checked_model import build_model, builds_model
from raycmax.planner.errors import InputError, StorageError, Stuck
from raycmax.planner.experience import Discrepancy
from raycmax.planner.search.forest import Found
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.settings import unknown_name
from raycmax.planner.step import Outcome
from raycmax.planner.strategy import Mind
from raycmax.workers.pool import open_pool
from raycmax.workers.threads import one_thread
from raycmax.worlds.text import StrPath, file_error

_ROUTE_LIMITS = Limits.deep(1_000_000)
_claims = count()


class Agent:
    """Chooses actions with a model that is wrong in unknown places, and learns from what happens.

    Args:
        model: A `Model`, or a function that builds one, which is called once in each process.
        agent: The name of an agent, or a `Strategy`.
        out: A new folder for the records and checkpoints, from which `load` recovers after a crash.
        **settings: See docs/settings.md.
    """

    def __init__(
        self, model: Any, agent: AgentChoice = DEFAULT_AGENT, *, out: StrPath | None = None, **settings: Any
    ) -> None:
        for name in settings.keys() & LoopSettings.model_fields.keys():
            raise InputError(f"{name} is a setting of raycmax.run; with an Agent, the loop is your own")
        self.strategy = make_strategy(agent)
        self._claim = vars(self.strategy)["_claim"] = next(_claims)
        self.name = name_of_choice(agent)
        self._settings = AgentSettings.parse({**self.strategy.defaults, **settings})
        if isinstance(self._settings.network, str):
            self._settings = self._settings.model_copy(
                update={"network": resolve_function(self._settings.network)}
            )
        _require_means(self._settings)
        self.model = build_model(model)
        self.ledger = Ledger(self._knowledge)
        self._decided: Decided | None = None
        self._standing: Outcome | None = None
        """The outcome if the repetition ended now. None leaves it to where the last step ended."""
        self._closed = False
        with ExitStack() as undo:
            folder = undo.enter_context(open_folder(out, resume=False))
            self.pool = undo.enter_context(
                open_pool(self.model, self._settings, model if builds_model(model) else None)
            )
            self._lazy = LazyCore(self.model, self.strategy, self._settings, self.pool)
            if folder:
                self.record_in(folder)
            undo.pop_all()

    @classmethod
    def load(
        cls,
        path: StrPath,
        model: Any,
        agent: AgentChoice | None = None,
        *,
        model_changed: bool = False,
        out: StrPath | EllipsisType | None = ...,
        **settings: Any,
    ) -> Self:
        """An agent from a file that `save` wrote, or from a run folder with all that was logged in it.

        Args:
            agent: Needed for a strategy of your own: no code is ever loaded on a file's say.
            model_changed: The model was edited. The real experience is kept, and values start afresh.
            out: By default a run folder is continued. Give a new folder to start a new run in it, or None
                to write nothing.
            **settings: Changes to the saved ones.
        """
        with ExitStack() as undo:
            continued = out is ... and holds_run(Path(path))
            folder = undo.enter_context(open_folder(path, resume=True)) if continued else None
            stored = Stored.read(Path(path))
            self = cls(model, stored.strategy(agent), **stored.settings_with(settings))
            undo.callback(self.pool.close)
            stored.recover(self, self._lazy, model_changed)
            if isinstance(out, str | os.PathLike):
                folder = undo.enter_context(open_folder(out, resume=False))
                self.begin_new_run()
            if folder:
                self.record_in(folder, checkpoint=model_changed or not continued)
            undo.pop_all()
            return self

    def begin_new_run(self) -> None:
        """Keep what was learned, and count steps and repetitions from 0."""
        if self.ledger.recorder:
            raise InputError(
                "an agent that writes to a run folder cannot begin another run; load it with out=..."
            )
        if self.tally.steps:
            self.end_repetition("aborted")
        self.ledger.repetitions, self.ledger.steps = [], 0

    def record_in(self, folder: RunFolder, checkpoint: bool = False, **header: Any) -> None:
        """Write to `folder` from now on: a new one, or the one that this agent was recovered from."""
        inherited = {"inherited": True} if checkpoint and not folder.started else {}
        folder.describe(**self._description(), **inherited, **header)
        self.ledger.write_to(Recorder(folder, self._settings, self.model))
        self.ledger.checkpoint(force=checkpoint)

    @property
    def repetitions(self) -> list[Repetition]:
        """Those that have ended."""
        return self.ledger.repetitions

    @property
    def tally(self) -> Tally:
        """The repetition in progress."""
        return self.ledger.tally

    @property
    def steps(self) -> int:
        """Real steps observed."""
        return self.ledger.steps

    @property
    def settings(self) -> AgentSettings:
        """Those in effect. The ones that are scaled to the model are None until the first step."""
        return self._core.settings_in_effect() if self._core else self._settings

    @property
    def actions(self) -> int | None:
        """How many actions the model has, once the first step has shown it."""
        return self._core.space.actions if self._core else None

    @property
    def mind(self) -> Mind:
        """What the strategy sees: the experience, the scaled costs and the searches."""
        if self._core is None:
            raise InputError("the agent has not been given a state yet")
        return self._core

    def act(self, state: ArrayLike, goal: ArrayLike, allowed: ArrayLike | None = None) -> int | None:
        """The action to take, or None at the goal. Raises `Stuck` when there is no way on.

        `allowed`, one bool for each action, restricts this step only.
        """
        with self._working("search_seconds"):
            core, measured = self._lazy.for_state(state)
            target, mask = self._lazy.goal(goal), checked_mask(allowed, core.space.actions)
            located = core.localiser.locate(core.model, measured)
            self._decided, self._standing = None, "goal"
            if core.at_goal(located, target):
                return None
            self._standing = "stuck"
            if mask is not None and not mask.any():
                raise Stuck("no action is allowed")
            decision = core.decide(located, target, mask)
            self._decided, self._standing = (measured.copy(), decision, mask), "aborted"
            return decision.action

    def at_goal(self, state: ArrayLike, goal: ArrayLike) -> bool:
        """Whether the measured state counts as the goal."""
        with self._working():
            core, measured = self._lazy.for_state(state)
            return core.has_arrived(measured, self._lazy.goal(goal))

    def observe(
        self,
        state: ArrayLike,
        action: int,
        cost: float | None,
        next_state: ArrayLike,
        terminated: bool = False,
        *,
        goal: ArrayLike | None = None,
    ) -> StepRecord:
        """Record a real step and learn from it. It need not be the one that `act` proposed.

        Args:
            cost: None takes the model's.
            terminated: The world ended the repetition. Away from the goal, that is a fall.
            goal: The goal that was pursued, if not that of the last `act`.
        """
        core, measured = self._lazy.for_state(state)  # first, since asynchronous learning needs the core
        with self._working("learning_seconds"):
            measured_next = self._lazy.state(next_state, "next_state")
            action, cost = checked_action(action, core.space.actions), checked_cost(cost)
            if goal is not None:
                core.set_goal(core.localiser.locate(core.model, measured), self._lazy.goal(goal))
            step = core.localiser.step(
                core.model, measured, action, cost, measured_next, core.goal, bool(terminated)
            )
            record = describe_step(
                core, self.ledger, step, measured, measured_next, bool(terminated), self._decided
            )
            with self.ledger.stepping(record):
                self._decided, self._standing = None, "terminated" if step.fell else None
                core.learn(step, measured_next, bool(terminated))
                core.expansions = 0
            return record

    def end_repetition(
        self, outcome: Outcome | None = None, *, optimal_cost: float | None = None
    ) -> Repetition:
        """Say that the task has ended.

        By default the outcome is "goal" if the robot was last seen there, "terminated" after a fall, "stuck"
        if the last `act` was, and otherwise "aborted".
        """
        if outcome and outcome not in get_args(Outcome):
            raise unknown_name("outcome", outcome, get_args(Outcome))
        with self._working():
            core, outcome = self._core, outcome or self._standing
            outcome = outcome or (
                "goal" if self.tally.steps and core and core.last_step_arrived() else "aborted"
            )
            with self.ledger.ending(outcome, optimal_cost) as repetition:
                self._decided = self._standing = None
                if core:
                    core.end_repetition(outcome)
                    core.expansions = 0
                return repetition

    def lookahead(self, states: ArrayLike, goals: ArrayLike) -> Found:
        """Search from `states` (B, D) to `goals` (B, G) or one goal, on any workers. Changes nothing."""
        with self._working():
            points = self._lazy.state(states, "states", 2)
            targets = self._lazy.goal(goals_for(points, goals, "lookahead"), "goals", 2)
            core = self._lazy.for_lookahead(points[0])
            points = snapped(self.model, points)
            if core.space.integer and points.dtype.kind == "f" and (points % 1).any():
                raise InputError("states hold fractions, but the model's states were integers so far")
            return core.lookahead(points.astype(np.float64), targets)

    def route(self, state: ArrayLike, goal: ArrayLike) -> Route:
        """The whole planned route, for a path follower. Raises `Stuck` when there is none."""
        with self._working("search_seconds"):
            core, measured = self._lazy.for_state(state)
            located = core.localiser.locate(core.model, measured)
            target = self._lazy.goal(goal)
            if core.at_goal(located, target):
                return Route(core.space.native(located[None]), np.empty(0, np.int64), 0.0, True)
            if self._decided and core.goal is not None and not np.array_equal(target, core.goal):
                plan = core.preview(located, target, _ROUTE_LIMITS)  # the pending step keeps its goal
            else:
                plan = self.strategy.route(core, located, core.set_goal(located, target), _ROUTE_LIMITS)
            if plan.cost == np.inf:
                raise Stuck("every way on ends in a dead end")
            return route_of(plan, core)

    def discrepancies(self) -> list[Discrepancy]:
        """Where the model was wrong."""
        return self._core.experience.discrepancies() if self._core else []

    def forget(self, near: ArrayLike | None = None, radius: float = 0.0) -> int:
        """Drop what was observed within `radius` steps (Manhattan) of the state `near`, or everything.

        Returns the number of pairs dropped. Values are learned anew from the experience that remains.
        """
        if not (isinstance(radius, Real) and radius >= 0):
            raise InputError(f"radius must be a number, 0 or more, not {radius!r}")
        if radius and near is None:
            raise InputError("a radius needs a state to be near; forget() without either drops everything")
        with self._working():
            if not (core := self._core):
                return 0
            place = None if near is None else self._lazy.state(near, "near")
            dropped = core.forget(None if place is None else core.localiser.locate(core.model, place), radius)
            self.ledger.checkpoint(force=True)
            return dropped

    def save(self, path: StrPath) -> None:
        """Write everything that the agent knows to one file, atomically."""
        target, recorder = Path(path), self.ledger.recorder
        if holds_run(target) and not (recorder and recorder.folder.path == target.resolve()):
            raise file_error(target, None, "it holds another run; choose another place")
        with self._lazy.paused(), one_thread():
            write_checkpoint(target / CHECKPOINT if target.is_dir() else target, self.ledger.state())

    def close(self) -> None:
        """Write a last checkpoint if there is a run folder, and end the workers. It may be repeated."""
        if self._closed:
            return
        self._closed = True
        with closing(self.pool), closing(self.ledger):
            self._lazy.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.ledger.sound &= not isinstance(error, StorageError)  # a second failure would hide the first
        self.close()

    def _description(self) -> dict[str, Any]:
        settings = self._settings.model_dump(mode="json")
        return {"agent": self.name, "settings": settings, "fingerprint": fingerprint_of(self.model)}

    def _knowledge(self) -> dict[str, Any]:
        return self._description() | (capture(self._core) if self._core else {"core": None})

    @property
    def _core(self) -> Core | None:
        return self._lazy.core

    @contextmanager
    def _working(self, timer: str | None = None) -> Iterator[None]:
        if self._closed:
            raise InputError("this agent has been closed")
        if vars(self.strategy)["_claim"] != self._claim:
            raise InputError("a newer agent has taken over this one's Strategy object; give each its own")
        with self.ledger.timing(timer), self._lazy.paused(), one_thread():
            # Not in `observe`: the learner's trouble must not cost a real step.
            if timer == "search_seconds" and self._core and self._core.background:
                self._core.background.raise_any_error()
            yield


def _require_means(settings: AgentSettings) -> None:
    """Refuse at once what the machine cannot do, before any real step."""
    if settings.tensorboard:
        require_tensorboard()
    if settings.device != "cpu":
        from raycmax.learner.residual import require_device

        require_device(settings.device)
