"""Match measured states to the states that the agent plans over."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError, OutOfReach
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.step import EVENTS, STALLED, Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.reach import placed, steps_between
from raycmax.planner.model.space import Space


class _Constants(NamedTuple):
    """In tolerances, which on a map are half a cell."""

    margin: float = 1.5
    """How far a pose may stray from the expected state, if the measured move speaks for that state."""
    same_move: float = 0.7
    """Errors in the measured move up to this are jitter."""
    no_move: float = 0.2
    """Stricter, since this can make a discrepancy of a pose that lies where it should."""
    unit: float = 0.01
    opposite: float = 0.9
    """Plain numbers: how far a quaternion's length may be from 1, and the least cosine with its negative."""


JITTER = _Constants()


def _placed_or_left(model: CheckedModel, measured: Array) -> tuple[Floats, bool]:
    """The valid state for a pose, or else the pose itself; and whether a valid one was within reach."""
    try:
        return placed(model.raw, model.space, measured), True
    except OutOfReach:
        pose = measured.astype(np.float64)
        return np.round(pose) if model.space.integer else pose, False


def has_arrived(model: CheckedModel, measured: Array, goal: Floats) -> bool:
    """Whether the goal test accepts the measurement itself, whatever state that is matched to."""
    pose = measured.astype(np.float64)
    if model.space.integer and (pose % 1).any():  # such a model is never given fractions
        return model.at_goal(np.round(_placed_or_left(model, pose)[0]), goal)
    if model.at_goal(pose, goal):
        return True
    if model.space.integer or not model.members.snap:
        return False
    # A test for equality says nothing about a pose between the model's states, so there `snap` decides.
    state = _placed_or_left(model, pose)[0]
    if not model.at_goal(state, goal):
        return False
    hair = 0.1 * (pose - state) / max(1.0, steps_between(model.space, pose, state))
    return not (model.at_goal(state + hair, goal) or model.at_goal(state - hair, goal))


def _same_sign(space: Space, measured: Array, near: Floats | None) -> Array:
    """A quaternion and its negative are one rotation, and a sensor may give either. Takes the `near` one.

    Four axes in a row count as one if they have length 1 in both states, and point opposite ways.
    """
    if near is None or space.axes < 4 or space.integer or not (measured * near < 0).any():
        return measured
    pose, other = (sliding_window_view(each, 4) for each in (measured, near))
    errors = np.abs(np.linalg.norm([pose, other], axis=2) - 1).max(axis=0)
    errors[(pose * other).sum(axis=1) > -JITTER.opposite] = np.inf
    if errors[first := errors.argmin()] > JITTER.unit:
        return measured
    turned = measured.copy()
    turned[first : first + 4] *= -1
    return _same_sign(space, turned, near)


class Localiser:
    """A pose that jitters across a cell's boundary stays the state that was expected, or seen before.

    That helps only while `states_repeat`. Otherwise a pose is its own state.
    """

    def __init__(
        self, experience: Experience, cost_tolerance: float, states_repeat: Callable[[], bool] = lambda: True
    ) -> None:
        self.experience, self.cost_tolerance, self._states_repeat = experience, cost_tolerance, states_repeat
        self.expected: Floats | None = None
        """Where the last step ended."""
        self.measured: Floats | None = None
        """The same, as the sensors gave it."""
        self._strays = 0

    @property
    def may_have_strayed(self) -> bool:
        """Whether a state that was located may be beyond the reach of `snap`."""
        return bool(self._strays) or not self._states_repeat()

    def locate(self, model: CheckedModel, measured: Array, goal: Floats | None = None) -> Floats:
        """The state (D,) that a measurement stands for."""
        measured = _same_sign(model.space, measured, self.measured)
        if not self._states_repeat():
            return measured.astype(np.float64)
        return self._on_its_side(model, self._match(model, measured), measured, goal)

    def _on_its_side(
        self, model: CheckedModel, state: Floats, measured: Array, goal: Floats | None
    ) -> Floats:
        """Jitter is never taken out across the goal's edge."""
        if goal is None or (state == measured).all():
            return state
        same_side = model.at_goal(state, goal) == has_arrived(model, measured, goal)
        return state if same_side else self._as_state(model, measured)

    def _match(self, model: CheckedModel, measured: Array) -> Floats:
        if self.expected is not None and self.measured is not None:
            space = model.space
            if (measured == self.measured).all() or space.is_close(measured, self.expected):
                return self.expected
            jitter = space.is_close(measured, self.measured, JITTER.same_move)
            if jitter and space.is_close(measured, self.expected, JITTER.margin):
                return self.expected
        return self._place(model, measured)

    def step(
        self,
        model: CheckedModel,
        measured: Array,
        action: int,
        cost: float | None,
        measured_next: Array,
        goal: Floats | None,
        terminated: bool,
        trip: int = 0,
        index: int = 0,
    ) -> Step:
        """Compare a real step with the model's prediction."""
        space, measured = model.space, _same_sign(model.space, measured, self.measured)
        state = self.locate(model, measured, goal)
        next_states, costs = (batch[0] for batch in model.successors(state[None]))
        allowed = np.isfinite(costs)
        predicted = next_states[action] if allowed[action] else state
        measured_next = _same_sign(space, measured_next, predicted)
        # Where the measured move alone would put the robot: near a boundary, it tells more than the pose.
        reckoned = measured_next + (state - measured)
        moved_right = space.is_close(reckoned, predicted, JITTER.same_move)
        margin = 1.0 if terminated else JITTER.margin  # the world has judged by the pose
        stood = (
            not moved_right
            and space.is_close(reckoned, state, JITTER.no_move)
            and not space.is_close(state, predicted)
        )
        if stood and space.is_close(measured_next, state, margin):
            next_state = state
        elif space.is_close(measured_next, predicted, margin if moved_right else 1.0):
            next_state = predicted
        else:
            candidates = [next_states[allowed], state[None], self.experience.outcomes(state, action)]
            matched = self._nearest(model, measured_next, np.concatenate(candidates))
            next_state = self._place(model, measured_next) if matched is None else matched
        next_state = self._on_its_side(model, next_state, measured_next, goal)

        same = self._ending_in(model, next_state, state, next_states, allowed)
        if not same.any() and not model.members.snap:
            moved_right = space.is_close(reckoned, predicted)
        if moved_right and not same[action]:
            # Small errors add up until the pose has left the expected state, with no step at fault.
            same = self._ending_in(model, predicted, state, next_states, allowed)

        own_cost = float(costs[action]) if allowed[action] else space.unit_cost
        at_goal = goal is not None and has_arrived(model, measured_next, goal)
        if cost == 0 and own_cost > 0 and not at_goal and goal is not None:
            raise InputError(
                "cost is 0, but costs off the goal must be positive; pass None to take the model's"
            )
        cost_measured, cost = bool(cost), cost or own_cost
        fell = terminated and not at_goal and goal is not None
        resembles = same & self._costs_agree(cost, np.append(costs, own_cost), own_cost)
        # A fall is never what the model meant, unless it too sees no way on from there.
        unforeseen_fall = fell and bool(np.isfinite(model.successors(next_state[None])[1]).any())
        if unforeseen_fall:
            resembles[:] = False
        misplaced = not same[action] or unforeseen_fall
        contact = blocked = misplaced and space.key(next_state) == space.key(state)
        if misplaced and not space.integer:
            # Noisy poses never stay quite where they were, and a short move may stay in its cell.
            ways = space.difference(np.array([predicted, measured_next]), np.array([state, measured]))
            meant, made = np.linalg.norm(ways / space.scales, axis=1)
            contact = bool(made < STALLED * meant)
        moves, drifts = space.moves(state[None], next_states[None], costs[None])
        resumed = (
            self.expected is not None
            and self.measured is not None
            and space.is_close(measured, self.measured)
        )
        return Step(
            state=state,
            action=action,
            cost=cost,
            cost_measured=cost_measured,
            next_state=next_state,
            goal=goal,
            fell=fell,
            predicted=predicted,
            predicted_cost=float(costs[action]),
            resembles=resembles,
            misplaced=misplaced,
            blocked=blocked,
            measured=np.array([measured, measured_next], np.float64),
            drift=drifts[0],
            reach=np.abs(moves[0]).max(axis=0),
            terminated=terminated,
            arrived=at_goal,
            contact=contact,
            trip=trip,
            index=index,
            follows=state is self.expected or (resumed and not self._states_repeat()),
        )

    def recalled(self, model: CheckedModel, rows: Array) -> Iterator[Step]:
        """Logged steps as `step` judged them, with one call of the model for all."""
        states = rows["matched"][:, 0].copy()
        for row, state, next_states, costs in zip(rows, states, *model.successors(states), strict=True):
            action, allowed, end = int(row["action"]), np.isfinite(costs), row["matched"][1].copy()
            predicted = next_states[action] if allowed[action] else state
            own_cost = float(costs[action]) if allowed[action] else model.space.unit_cost
            same = self._ending_in(model, end if row["misplaced"] else predicted, state, next_states, allowed)
            same &= self._costs_agree(row["cost"], np.append(costs, own_cost), own_cost)
            yield Step(
                state=state,
                action=action,
                next_state=end,
                goal=None,
                predicted=predicted,
                predicted_cost=float(costs[action]),
                resembles=same & ~(row["fell"] & row["misplaced"]),
                blocked=bool(row["misplaced"]) and model.space.key(end) == model.space.key(state),
                measured=row["matched"],
                drift=row["drift"],
                reach=row["reach"],
                **{name: row[name].item() for name in ("cost", "cost_measured", "robot", *EVENTS)},
            )

    @staticmethod
    def _ending_in(
        model: CheckedModel, end: Floats, state: Floats, next_states: Floats, allowed: Bools
    ) -> Bools:
        """(A + 1,) the actions that lead from `state` to `end`, as in `Step.resembles`."""
        key = model.space.key(end)
        stayed = model.space.key(state) == key
        return np.append(np.where(allowed, model.space.keys(next_states) == key, stayed), stayed)

    def expect(self, state: Floats | None, measured: Array | None = None) -> None:
        self.expected, self.measured = state, None if measured is None else measured.astype(np.float64)

    def _costs_agree(self, cost: float, costs: Floats, own_cost: float) -> Bools:
        slack = self.cost_tolerance + 1e-6  # float32 rewards
        return np.asarray(
            (np.abs(cost - costs) <= slack * costs) | (abs(cost - own_cost) <= slack * own_cost)
        )

    def _place(self, model: CheckedModel, measured: Array) -> Floats:
        if not self._states_repeat():
            return measured.astype(np.float64)
        space = model.space
        exact = space.integer and measured.dtype.kind in "biu" and space.tolerance.max() < 1
        known = None if exact else self._nearest(model, measured, self.experience.pairs["state"])
        return self._as_state(model, measured) if known is None else known

    def _as_state(self, model: CheckedModel, measured: Array) -> Floats:
        state, within_reach = _placed_or_left(model, measured)
        self._strays += not within_reach
        if model.space.integer:
            if np.abs(state - np.round(state)).max() > 1e-6:
                raise InputError(
                    f"state {measured.tolist()} has fractions, but the model's states were integers so far; "
                    "pass floats from the start, or give the model a snap()"
                )
            state = np.round(state)
        return np.asarray(state)

    @staticmethod
    def _nearest(model: CheckedModel, measured: Array, candidates: Floats) -> Floats | None:
        close = candidates[model.space.close(candidates, measured)]
        return close[model.space.distance(close, measured).argmin()] if len(close) else None
