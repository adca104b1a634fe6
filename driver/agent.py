"""The agent as users hold it: checked arguments in, actions and records out."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from numbers import Real
from pathlib import Path
from types import EllipsisType
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError, StorageError, Stuck
from raycmax.common.settings import unknown_name
from raycmax.common.text import StrPath, file_error
from raycmax.driver.agents import DEFAULT_AGENT, AgentChoice, make_strategy, name_of_choice, require_suited
from raycmax.driver.arguments import (
    checked_action,
    checked_control,
    checked_cost,
    checked_flag,
    checked_mask,
    goals_for,
)
from raycmax.driver.core.controller import Controller
from raycmax.driver.core.shared_model import send_changed
from raycmax.driver.intake import Intake, RealStep
from raycmax.driver.last_seen import LastSeen
from raycmax.driver.preparation import compile_everything, wake
from raycmax.driver.records import Repetition, StepRecord, Tally, Work
from raycmax.driver.references import resolve_function
from raycmax.driver.route import Route, route_of
from raycmax.driver.settings import AgentSettings, LoopSettings
from raycmax.driver.standing import StepEnd
from raycmax.driver.storage import agent_state
from raycmax.driver.storage.checkpoint import FORMAT, write_checkpoint
from raycmax.driver.storage.floor_file import map_entry
from raycmax.driver.storage.ledger import Ledger
from raycmax.driver.storage.migration import complete_format_1, migrated
from raycmax.driver.storage.model_change import (
    fingerprint_of,
    probe,
    require_same_answers,
    require_same_space,
    require_same_states,
)
from raycmax.driver.storage.recorder import Recorder, require_tensorboard
from raycmax.driver.storage.recovery import Stored
from raycmax.driver.storage.replay_writer import Moment
from raycmax.driver.storage.run_folder import (
    CHECKPOINT,
    RunFolder,
    holds_run,
    open_folder,
    require_no_run_file,
)
from raycmax.driver.storage.sensings import Sensing
from raycmax.learner.senses import Senses
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.experience.pairs import Discrepancy
from raycmax.planner.experience.step import Outcome
from raycmax.planner.model.adapters.successor_cache import drop_cached_answers
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import as_points, build_model, builds_model
from raycmax.planner.search.forest import SearchResult
from raycmax.workers.in_process import InProcessPool
from raycmax.workers.pool import WorkerPool, open_pool
from raycmax.workers.threads import one_thread
from raycmax.worlds.problem import checked_optimum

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
        require_means(self._settings)
        self.model = build_model(model)
        require_suited(self.strategy, self.model)
        drop_cached_answers(self.model)
        self._senses = Senses(self.model, self._settings.clearance)
        self.ledger = Ledger(self._knowledge, self._picture, self._moment)
        self._intake, self._last_seen = Intake(self.ledger), LastSeen()
        self._controller: Controller | None = None
        """Made for the first state, which shows the model's units."""
        self._provisional: Controller | None = None
        """Serves `lookahead` until then, since the first real state must be the one that sets the scales."""
        self._replaying = self._closed = False
        with ExitStack() as undo:
            folder = undo.enter_context(open_folder(out, resume=False))
            self.pool = undo.enter_context(open_pool(self.model, self._settings, builder_of(model)))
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
            **settings: Changes to the saved ones. There are no workers unless these ask for them.
        """
        with ExitStack() as undo:
            continued = out is ... and holds_run(Path(path))
            folder = undo.enter_context(open_folder(path, resume=True)) if continued else None
            stored = Stored.read(Path(path))
            self = cls(model, stored.strategy(agent), **stored.settings_with(settings))
            undo.callback(self.pool.close)
            self._recover(stored, model_changed)
            if isinstance(out, str | os.PathLike):
                folder = undo.enter_context(open_folder(out, resume=False))
                self.begin_new_run()
            if folder:
                self.record_in(folder, path, model_changed)
            if self._controller:
                self._controller.go_live()
            undo.pop_all()
            return self

    def _recover(self, stored: Stored, model_changed: bool) -> None:
        """Restore the checkpoint, and do again what was logged after it."""
        stored.require_kind(self.model)
        if not model_changed:
            stored.require_model(self.model)
        if saved := stored.checkpoint and migrated(stored.checkpoint, self.strategy):
            self.ledger.restore(saved)
            if saved.get("sensed") is not None:
                self._senses.restore(saved["sensed"])
        if saved and saved["core"]:
            with one_thread():
                self._restore(saved, stored.path, model_changed)
        self._replaying = True
        for event in stored.events_after(self.steps, len(self.repetitions), self.tally.steps):
            if isinstance(event, Sensing):
                self._heed(*self._senses.replay(event.blocked, event.free), event.seen)
            elif isinstance(event, Repetition):
                self.end_repetition(event.outcome)
                self.repetitions[-1] = event
            elif (again := self._do_again(event)) and not model_changed:
                stored.require_same_prediction(event, again, self.steps)
        self._replaying = False
        self._last_seen.clear()

    def _restore(self, saved: dict[str, Any], path: Path, model_changed: bool) -> None:
        parts = self.model, self.strategy, self._settings, self.pool, self._senses
        self._controller = controller = agent_state.blank_controller(saved, *parts)
        require_same_states(controller, path)
        agent_state.restore(controller, saved["core"])
        if saved["format"] == 1:
            complete_format_1(controller)
        self._intake.stand_at(StepEnd.restored(controller) if self.tally.steps else None)
        if model_changed:
            controller.follow_new_model(in_use=False)
        else:
            require_same_answers(controller, saved["probe"], path)

    def _do_again(self, record: StepRecord) -> StepRecord:
        if record.search is not None and record.goal is not None:
            with suppress(Stuck):  # a deadline or a changed model may lead elsewhere
                self.act(record.state, record.goal, record.allowed)
        move = record.state, record.action, record.cost if record.cost_measured else None, record.next_state
        try:
            return self.observe(
                *move,
                record.terminated,
                goal=record.goal,
                succeeded=record.succeeded,
                collided=None if record.collision_inferred else record.collision,
            )
        except Exception:
            # A model that cannot judge a step that it once did is another model.
            if not (real := self._intake.pending) or (record.judged and not real.judged):
                raise
            with self._working():
                return real.judged[1] if real.judged else record

    def begin_new_run(self) -> None:
        """Keep what was learned, and count steps and repetitions from 0."""
        if self.ledger.recorder:
            raise InputError(
                "an agent that writes to a run folder cannot begin another run; load it with out=..."
            )
        if self.tally.steps or self._intake.pending:
            self.end_repetition("aborted")
        self.ledger.repetitions, self.ledger.steps = [], 0

    def record_in(
        self, folder: RunFolder, source: StrPath | None = None, model_changed: bool = False, **header: Any
    ) -> None:
        """Write to `folder` from now on: a new one, or else the `source` that this agent was loaded from."""
        new, outdated = not folder.started, folder.header.get("format", FORMAT) < FORMAT
        origin = {"inherited": True, "start_from": str(Path(source).resolve())} if source and new else {}
        folder.describe(**self._description(), **origin, **map_entry(self.model) | header)
        self.ledger.write_to(Recorder(folder, self._settings, self.model))
        if new and len(points := self._senses.points):
            self.ledger.log_sensing(points, points[:0])
        self.ledger.checkpoint(force=outdated or (bool(source) and (new or model_changed)))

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
        return self._controller.settings_in_effect() if self._controller else self._settings

    @property
    def work(self) -> Work:
        if not (controller := self._controller):
            return Work()
        calls, updates = controller.shared.model_calls, controller.learner.values.updates
        return Work(calls.on_driver, calls.on_workers, calls.cached, controller.trainer.jobs, updates)

    @property
    def actions(self) -> int | None:
        """How many actions the model has, once the first step has shown it. None for continuous controls."""
        core = self._controller
        return core.space.actions if core and not core.model.bounds else None

    @property
    def context(self) -> AgentContext:
        """What the strategy sees: the experience, the scaled costs and the searches."""
        if self._controller is None:
            raise InputError("the agent has not been given a state yet")
        return self._controller.context

    def prepare(self, state: ArrayLike, goal: ArrayLike, *, compile_all: bool = True) -> None:
        """Measure the model, import, compile and wake the workers, so that the first `act` is on time.

        `state` should be where the robot is, since the first one sets the scales. Without `compile_all`,
        code that only some runs need is left until it is. Under a deadline, it also makes the first plan.
        """
        with self._working(counted=False):
            (controller, measured), target = self._controller_for(state), self._as_goal(goal)
            wake(controller, target)
            if compile_all:
                compile_everything(Agent, self.name, controller, target)
            if controller.cycle:  # the first cycles could not see far enough to avoid a dead end
                with suppress(Stuck):
                    controller.plan_ahead(measured, target)

    def act(self, state: ArrayLike, goal: ArrayLike, allowed: ArrayLike | None = None) -> Any:
        """The action to take, or None at the goal. Raises `Stuck` when there is no way on.

        `allowed`, one bool for each action, restricts this step only.
        """
        with self._acting(), self._working("search_seconds"):
            controller, measured = self._controller_for(state)
            target, mask = self._as_goal(goal), checked_mask(allowed, self.actions)
            self._intake.decided, self._intake.standing = None, "stuck"
            self._last_seen.keep(state, measured)
            self._heed((own := self._senses.on_arm(measured))[:0], own, seen=False)
            if (decision := controller.act(measured, target, mask)) is None:
                self._intake.arrive(controller, measured, target)
                return None
            self._intake.decided, self._intake.standing = (measured.copy(), decision, mask), "aborted"
            return decision.action

    def at_goal(self, state: ArrayLike, goal: ArrayLike) -> bool:
        """Whether the measured state counts as the goal."""
        with self._working():
            controller, measured = self._controller_for(state)
            return controller.has_arrived(measured, self._as_goal(goal))

    def observe(
        self,
        state: ArrayLike,
        action: int | ArrayLike,
        cost: float | None,
        next_state: ArrayLike,
        terminated: bool = False,
        *,
        goal: ArrayLike | None = None,
        succeeded: bool | None = None,
        collided: bool | None = None,
    ) -> StepRecord:
        """Record a real step and learn from it. It need not be the one that `act` proposed.

        If the model raises or Ctrl-C comes, the step is logged all the same, and the next call finishes the
        learning. That call may be the same `observe` again.

        Args:
            cost: None takes the model's.
            terminated: The world ended the repetition. Away from the goal, that is a fall.
            goal: The goal that was pursued, if not that of the last `act`.
            succeeded: The world's own verdict on `next_state`. With False, that is not recorded as the goal.
            collided: A bumper's or a simulator's word. True marks an obstacle, whatever the poses say.
                By default a step counts as a collision if the model predicted a move and the robot stayed
                where it was.
        """
        controller, measured = self._controller_for(state)  # first, so that its trainer is paused below
        if controller.cycle:
            controller.cycle.begin_observe()
        with self._working("learning_seconds", finish_pending=False):
            measured_next = self._as_state(next_state, "next_state").copy()
            self._last_seen.require_own_start(state, measured, measured_next)
            bounds = controller.model.bounds
            real = RealStep(
                state=measured.copy(),
                action=checked_control(action, bounds)
                if bounds
                else checked_action(action, controller.space.actions),
                cost=checked_cost(cost),
                next_state=measured_next,
                terminated=checked_flag(terminated, "terminated"),
                goal=None if goal is None else self._as_goal(goal).copy(),
                succeeded=None if succeeded is None else checked_flag(succeeded, "succeeded"),
                collided=None if collided is None else checked_flag(collided, "collided"),
            )
            record = self._intake.take(controller, real)
            self._last_seen.keep(next_state, measured_next)
            controller.use_spare_time()
            return record

    def end_repetition(
        self, outcome: Outcome | None = None, *, optimal_cost: float | None = None
    ) -> Repetition:
        """Say that the task has ended.

        By default the outcome is "goal" if the robot was last seen there and the world has not denied it,
        "terminated" if the world ended it otherwise, "stuck" if the last `act` was, and else "aborted".
        If no goal was ever given, only `succeeded=True` shows an arrival.
        """
        if outcome and outcome not in get_args(Outcome):
            raise unknown_name("outcome", outcome, get_args(Outcome))
        optimal_cost = checked_optimum(optimal_cost)
        with self._working():
            controller, outcome = self._controller, outcome or self._intake.standing
            with self.ledger.ending(outcome, optimal_cost) as repetition:
                self._intake.stand_at(None)
                self._last_seen.clear()
                if controller:
                    controller.end_repetition(outcome)
                return repetition

    def sense(self, blocked: ArrayLike | None = None, free: ArrayLike | None = None) -> None:
        """Take in points (N, W) of the workspace that a sensor has seen. It costs no step.

        No move is made into a blocked place until that is seen free or forgotten. Where one call has a place
        in both, it is blocked.
        """
        began = time.perf_counter()
        with self._working():
            self._heed(*self._senses.changes(blocked, free))
        if self._controller and self._controller.cycle:
            self._controller.cycle.sensed(began)

    def _heed(self, blocked: Array, freed: Array, seen: bool = True) -> None:
        if len(blocked) + len(freed):
            self.ledger.log_sensing(blocked, freed, seen)
            self._senses.apply(blocked, freed)
            if self._controller:
                self._controller.heed_senses(len(freed) > 0)

    def sensed(self) -> Array:
        """(N, W) the points that are believed to be blocked."""
        return self._senses.points

    def update_model(self, model: Any = None) -> None:
        """The model's answers have changed, or `model` takes its place, with the same states and actions.

        Plans, values and caches go, and the workers follow. Experience and sensed places stay.
        """
        with self._working():
            controller, new = self._controller, build_model(self.model if model is None else model)
            require_suited(self.strategy, new)
            drop_cached_answers(new)
            if controller:
                require_same_space(controller, new)
            if model is not None:
                self.pool.replace_model(new, builder_of(model))
            sent = model is not None or send_changed(self.pool, new)
            self.model = self._senses.raw_model = new
            self._provisional = None
            if controller:
                controller.shared.replace_model(new, sent)
                controller.follow_new_model(in_use=True)
            if not sent:  # or training and `lookahead` would go on with the workers' old model
                self._use_pool(InProcessPool(new))
            if recorder := self.ledger.recorder:
                recorder.describe_model(new)
                self.ledger.checkpoint(force=True)
                recorder.folder.describe(**self._description())

    def _use_pool(self, pool: WorkerPool) -> None:
        self.pool.close()
        self.pool = pool
        if controller := self._controller:
            controller.pool = controller.trainer.pool = controller.shared.pool = pool

    def lookahead(self, states: ArrayLike, goals: ArrayLike) -> SearchResult:
        """Search from `states` (B, D) to `goals` (B, G) or one goal, on any workers. Changes nothing.

        Of continuous controls it tries the middle and the ends, and an action is then a control, or NaN.
        """
        with self._working():
            points = self._as_state(states, "states", 2)
            targets = self._as_goal(goals_for(points, goals, "lookahead"), "goals", 2)
            controller = self._controller or self._provisional
            if controller is None or controller.space.axes != points.shape[1]:
                controller = self._provisional = self._controller_around(points[0])
            points = snapped(self.model, points, guessing=False)
            if controller.space.integer and points.dtype.kind == "f" and (points % 1).any():
                raise InputError("states hold fractions, but the model's states were integers so far")
            found = controller.lookahead(points.astype(np.float64), targets)
            if bounds := controller.model.bounds:  # the search has numbered the basic controls
                controls = np.vstack([bounds.controls(bounds.basics), np.full(len(bounds), np.nan)])
                return replace(
                    found, actions=controls[found.actions], route_actions=controls[found.route_actions]
                )
            return found

    def route(self, state: ArrayLike, goal: ArrayLike) -> Route:
        """The whole planned route, for a path follower. Raises `Stuck` when there is none."""
        with self._working("search_seconds"):
            controller, measured = self._controller_for(state)
            self._heed((own := self._senses.on_arm(measured))[:0], own, seen=False)
            # A step that is yet to be observed keeps its goal.
            plan = controller.plan(measured, self._as_goal(goal), keep_goal=self._intake.decided is not None)
            return route_of(plan, controller.context)

    def discrepancies(self) -> list[Discrepancy]:
        """Where the model was wrong. With continuous controls, each such step of the log."""
        return self._controller.learner.discrepancies() if self._controller else []

    def forget(self, near: ArrayLike | None = None, radius: float = 0.0) -> int:
        """Drop what was observed or sensed within `radius` steps (Manhattan) of the state `near`, or all.

        Returns the number of pairs dropped, or with continuous controls of steps.
        Values are learned anew from the experience that remains.
        """
        if not (isinstance(radius, Real) and radius >= 0):
            raise InputError(f"radius must be a number, 0 or more, not {radius!r}")
        if radius and near is None:
            raise InputError("a radius needs a state to be near; forget() without either drops everything")
        with self._working():
            controller, centre = self._controller, None if near is None else self._as_state(near, "near")
            if centre is not None and not controller and len(self._senses.points):
                controller = self._controller_for(centre)[0]
            seen = self._senses.within(
                controller.locate(centre) if controller and centre is not None else None, radius
            )
            self._heed(seen[:0], seen, seen=False)
            if not controller:
                return 0
            dropped = controller.forget(centre, radius)
            self.ledger.checkpoint(force=True)
            return dropped

    def save(self, path: StrPath) -> None:
        """Write everything that the agent knows to one file, atomically."""
        target, recorder = Path(path), self.ledger.recorder
        target = target / CHECKPOINT if target.is_dir() else target
        if not (recorder and recorder.folder.path / CHECKPOINT == target.parent.resolve() / target.name):
            if target.name == CHECKPOINT and holds_run(target.parent):
                raise file_error(target.parent, None, "it holds another run; choose another place")
            require_no_run_file(target)
        with self._paused(), one_thread():
            self._intake.finish(self._controller)
            write_checkpoint(target, self.ledger.state())

    def close(self) -> None:
        """Write a last checkpoint if there is a run folder, and end the workers. It may be repeated."""
        if self._closed:
            return
        self._closed = True
        with closing(self.pool), closing(self.ledger):
            if self._controller:
                self._controller.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.ledger.sound &= not isinstance(error, StorageError)  # a second failure would hide the first
        self.close()

    def _description(self) -> dict[str, Any]:
        settings = self._settings.model_dump(mode="json")
        return {"agent": self.name, "settings": settings, "fingerprint": fingerprint_of(self.model)}

    def _knowledge(self) -> dict[str, Any]:
        sensed = {"sensed": self._senses.points if self._senses.sensed else None}
        if not (controller := self._controller):
            return self._description() | sensed | {"core": None}
        return self._description() | sensed | agent_state.capture(controller) | {"probe": probe(controller)}

    def _picture(self) -> Mapping[str, Array]:
        return self.strategy.learned_picture(self._controller.context) if self._controller else {}

    def _moment(self) -> Moment | None:
        core = self._controller
        return Moment(core.space, core.intended, self.strategy.learned_marks(core.context)) if core else None

    def _controller_around(self, state: Array) -> Controller:
        return Controller.around(state, self.model, self.strategy, self._settings, self.pool, self._senses)

    def _controller_for(self, state: ArrayLike) -> tuple[Controller, Array]:
        """The controller, and the state as an array."""
        measured = self._as_state(state)
        if self._controller is None:
            self._controller, self._provisional = self._controller_around(measured), None
            if not (self._replaying or self._closed):
                self._controller.go_live()
        return self._controller, measured

    def _as_state(self, values: ArrayLike, name: str = "state", dimensions: int = 1) -> Array:
        """One state or a batch, with as many axes as the earlier ones."""
        return as_points(values, name, dimensions, self._controller.space.axes if self._controller else None)

    def _as_goal(self, values: ArrayLike, name: str = "goal", dimensions: int = 1) -> Array:
        known = self._controller.goal if self._controller else None
        return as_points(values, name, dimensions, None if known is None else len(known))

    def _paused(self) -> AbstractContextManager[None]:
        return self._controller.trainer.paused() if self._controller else nullcontext()

    @contextmanager
    def _acting(self) -> Iterator[None]:
        """The deadline also covers the wait for the learner's thread."""
        if self._controller and self._controller.cycle:
            self._controller.cycle.begin_act()
        try:
            yield
        finally:
            if self._controller and self._controller.cycle:
                self._controller.cycle.end_act()

    @contextmanager
    def _working(
        self, timer: str | None = None, finish_pending: bool = True, counted: bool = True
    ) -> Iterator[None]:
        if self._closed:
            raise InputError("this agent has been closed")
        if vars(self.strategy)["_claim"] != self._claim:
            raise InputError("a newer agent has taken over this one's Strategy object; give each its own")
        with self.ledger.timing(timer) if counted else nullcontext(), self._paused(), one_thread():
            # Not in `observe`: the learner's trouble must not cost a real step.
            if timer == "search_seconds" and self._controller:
                self._controller.trainer.raise_any_error()
            if finish_pending:
                self._intake.finish(self._controller)
            yield


def builder_of(model: Any) -> Callable[[], Any] | None:
    """What the workers are sent in the model's place, if a function builds it."""
    return partial(build_model, model) if builds_model(model) else None


def require_means(settings: AgentSettings) -> None:
    """Refuse at once what the machine cannot do, before any real step."""
    if settings.tensorboard:
        require_tensorboard()
    if settings.device != "cpu":
        from raycmax.learner.torch_networks import require_device

        require_device(settings.device)
