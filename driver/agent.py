"""The agent as users hold it: checked arguments in, actions and records out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from raycmax.driver.agents import DEFAULT_AGENT, AgentChoice, make_strategy
from raycmax.driver.core import Core
from raycmax.driver.records import Repetition, StepRecord, Tally
from raycmax.driver.settings import AgentSettings
from raycmax.planner.arrays import Array, Bools, Ints
from raycmax.planner.calibration import calibrate, snapped
from raycmax.planner.checked_model import as_points, build_model, builds_model
from raycmax.planner.errors import InputError, Stuck
from raycmax.planner.experience import Discrepancy
from raycmax.planner.forest import Found
from raycmax.planner.lockstep import Limits
from raycmax.planner.settings import unknown_name
from raycmax.planner.step import Outcome, Step
from raycmax.planner.strategy import Decision, Mind
from raycmax.workers.pool import open_pool
from raycmax.workers.threads import one_thread

_ROUTE_LIMITS = Limits.deep(1_000_000)


@dataclass(frozen=True)
class Route:
    """A plan of N actions."""

    states: Array
    """(N + 1, D), from the given state on."""
    actions: Ints
    """(N,)"""
    cost: float
    """The expected cost to the goal."""
    complete: bool
    """False if it stops short of the goal: at a move whose outcome the search does not predict, or
    where the search ran out of expansions."""


class Agent:
    """Chooses actions with a model that is wrong in unknown places, and learns from what happens.

    Args:
        model: A `Model`, or a function that builds one, which is called once in each process.
        agent: The name of an agent, or a `Strategy`.
        **settings: See docs/settings.md.
    """

    def __init__(self, model: Any, agent: AgentChoice = DEFAULT_AGENT, **settings: Any) -> None:
        self.strategy = make_strategy(agent)
        self.name = agent if isinstance(agent, str) else self.strategy.name
        self._settings = AgentSettings.parse({**self.strategy.defaults, **settings})
        self.model = build_model(model)
        self.repetitions: list[Repetition] = []
        """Those that have ended."""
        self.tally = Tally()
        self._core: Core | None = None
        self._provisional: Core | None = None
        self._decided: tuple[Array, Decision, Bools | None] | None = None
        self._started: float | None = None
        self._closed = False
        self.pool = open_pool(self.model, self._settings, model if builds_model(model) else None)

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
            core, measured = self._prepared(state)
            target, mask = self._checked_goal(core, goal), _checked_mask(allowed, core.space.actions)
            located = core.localiser.locate(core.model, measured)
            self._decided = None
            if core.at_goal(located, target):
                return None
            decision = core.decide(located, target, mask)
            self._decided = (measured.copy(), decision, mask)
            return decision.action

    def at_goal(self, state: ArrayLike, goal: ArrayLike) -> bool:
        """Whether `act` would return None."""
        with self._working():
            core, measured = self._prepared(state)
            return core.at_goal(core.localiser.locate(core.model, measured), self._checked_goal(core, goal))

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
        with self._working("learning_seconds"):
            core, measured = self._prepared(state)
            measured_next = as_points(next_state, "next_state", 1, core.space.axes)
            action, cost = _checked_action(action, core.space.actions), _checked_cost(cost)
            if goal is not None:
                core.set_goal(core.localiser.locate(core.model, measured), self._checked_goal(core, goal))
            step = core.localiser.step(
                core.model, measured, action, cost, measured_next, core.goal, bool(terminated)
            )
            record = self._describe(core, step, measured, measured_next, bool(terminated))
            self.tally.steps += 1
            self.tally.cost += step.cost
            self.tally.discrepancies += step.discrepancy
            self.tally.expansions += core.expansions
            self._decided = None
            core.learn(step, measured_next)
            core.expansions = 0
            return record

    def end_repetition(self, outcome: Outcome = "goal", *, optimal_cost: float | None = None) -> Repetition:
        """Say that the task has ended, and how. Pass "aborted" for one that was given up."""
        if outcome not in get_args(Outcome):
            raise unknown_name("outcome", outcome, get_args(Outcome))
        with self._working():
            assert self._started is not None
            seconds = time.perf_counter() - self._started
            repetition = Repetition(outcome, seconds=seconds, optimal_cost=optimal_cost, **asdict(self.tally))
            self.repetitions.append(repetition)
            self.tally, self._decided, self._started = Tally(), None, None
            if self._core:
                self._core.end_repetition(outcome)
                self._core.expansions = 0
            return repetition

    def lookahead(self, states: ArrayLike, goals: ArrayLike) -> Found:
        """Search from `states` (B, D) to `goals` (B, G), on the workers if there are any. Changes nothing."""
        with self._working():
            points = as_points(states, "states", 2, self._core.space.axes if self._core else None)
            targets = as_points(goals, "goals", 2, self._goal_axes(self._core))
            if len(points) != len(targets) or not len(points):
                raise InputError(
                    f"lookahead needs one goal for each state, not {len(targets)} for {len(points)}"
                )
            core = self._core or self._provisional_core(points[0])
            points = snapped(self.model, points)
            if core.space.integer and points.dtype.kind == "f" and (points % 1).any():
                raise InputError("states hold fractions, but the model's states were integers so far")
            return core.lookahead(points.astype(np.float64), targets)

    def route(self, state: ArrayLike, goal: ArrayLike) -> Route:
        """The whole planned route, for a path follower. Raises `Stuck` when there is none."""
        with self._working("search_seconds"):
            core, measured = self._prepared(state)
            located = core.localiser.locate(core.model, measured)
            target = core.set_goal(located, self._checked_goal(core, goal))
            if core.model.at_goal(located, target):
                return Route(core.space.native(located[None]), np.empty(0, np.int64), 0.0, True)
            plan = self.strategy.route(core, located, target, _ROUTE_LIMITS)
            if plan.cost == np.inf:
                raise Stuck("every way on ends in a dead end")
            return Route(core.space.native(plan.states), plan.actions[:-1].copy(), plan.cost, plan.complete)

    def discrepancies(self) -> list[Discrepancy]:
        """Where the model was wrong."""
        return self._core.experience.discrepancies() if self._core else []

    def forget(self, near: ArrayLike | None = None, radius: float = 0.0) -> int:
        """Drop what was observed within `radius` steps (Manhattan) of the state `near`, or everything.

        Returns the number of pairs dropped. Values are learned anew from the experience that remains.
        """
        if not (isinstance(radius, Real) and radius >= 0):
            raise InputError(f"radius must be a number, 0 or more, not {radius!r}")
        with self._working():
            if not (core := self._core):
                return 0
            place = None if near is None else as_points(near, "near", 1, core.space.axes)
            return core.forget(None if place is None else core.localiser.locate(core.model, place), radius)

    def close(self) -> None:
        """End the workers. A second call does nothing."""
        self._closed = True
        self.pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _working(self, timer: str | None = None) -> Iterator[None]:
        if self._closed:
            raise InputError("this agent has been closed")
        tally, began = self.tally, time.perf_counter()
        self._started = self._started or began
        with one_thread():
            yield
        if timer:
            setattr(tally, timer, getattr(tally, timer) + time.perf_counter() - began)

    def _prepared(self, state: ArrayLike) -> tuple[Core, Array]:
        measured = as_points(state, "state", 1, self._core.space.axes if self._core else None)
        if self._core is None:
            self._core, self._provisional = self._new_core(measured), None
        return self._core, measured

    def _provisional_core(self, state: Array) -> Core:
        """Serves lookaheads before the first step, whose state must be the one that sets the scales."""
        if self._provisional is None or self._provisional.space.axes != len(state):
            self._provisional = self._new_core(state)
        return self._provisional

    def _new_core(self, state: Array) -> Core:
        space = calibrate(self.model, state, self._settings.tolerance)
        return Core(self.model, space, self.strategy, self._settings, self.pool)

    @staticmethod
    def _goal_axes(core: Core | None) -> int | None:
        return None if core is None or core.goal is None else len(core.goal)

    def _checked_goal(self, core: Core, goal: ArrayLike) -> Array:
        return as_points(goal, "goal", 1, self._goal_axes(core))

    def _describe(
        self, core: Core, step: Step, measured: Array, measured_next: Array, terminated: bool
    ) -> StepRecord:
        record = StepRecord(
            repetition=len(self.repetitions),
            state=measured.tolist(),
            action=step.action,
            cost=step.cost,
            next_state=measured_next.tolist(),
            goal=None if step.goal is None else core.model.native_goals(step.goal).tolist(),
            terminated=terminated,
            predicted=core.space.native(step.predicted).tolist(),
            predicted_cost=_finite(step.predicted_cost),
            discrepancy=step.discrepancy,
            blocked=step.misplaced and core.space.key(step.next_state) == core.space.key(step.state),
            search=None,
            value=None,
            heuristic=None,
            allowed=None,
            expansions=core.expansions,
            losses=core.learner.losses(),
        )
        if self._decided is None or step.goal is None or not np.array_equal(self._decided[0], measured):
            return record
        _, decision, mask = self._decided
        return replace(
            record,
            search=decision.search,
            value=_finite(decision.value),
            heuristic=_finite(core.model.estimate(step.state[None], step.goal[None])[0][0]),
            allowed=None if mask is None else mask.tolist(),
        )


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None


def _checked_action(action: Any, actions: int) -> int:
    index = action.item() if isinstance(action, np.ndarray) and action.size == 1 else action
    if not isinstance(index, Integral) or not 0 <= int(index) < actions:
        raise InputError(f"action must be an index from 0 to {actions - 1}, not {action!r}")
    return int(index)


def _checked_cost(cost: Any) -> float | None:
    if cost is None:
        return None
    number = cost.item() if isinstance(cost, np.ndarray) and cost.size == 1 else cost
    if not isinstance(number, Real) or not np.isfinite(float(number)):
        raise InputError(f"cost must be a finite number, or None for the model's, not {cost!r}")
    if float(number) < 0:
        raise InputError(f"cost must be positive, but {number} is negative; is it a reward?")
    return float(number)


def _checked_mask(allowed: ArrayLike | None, actions: int) -> Bools | None:
    if allowed is None:
        return None
    mask = as_points(allowed, "allowed", 1, actions)
    if not np.isin(mask, (0, 1)).all():
        raise InputError(f"allowed must hold one True or False for each action, not {mask.tolist()}")
    if not mask.any():
        raise Stuck("no action is allowed")
    return None if mask.all() else mask.astype(bool)
