"""Match measured states to the states that the agent plans over."""

import numpy as np

from raycmax.planner.arrays import Array, Bools, Floats
from raycmax.planner.calibration import snapped
from raycmax.planner.checked_model import CheckedModel
from raycmax.planner.errors import InputError
from raycmax.planner.experience import Experience
from raycmax.planner.saving import Saved
from raycmax.planner.step import Step


class Localiser(Saved):
    """A pose that jitters across a cell's boundary stays the state that was expected, or seen before."""

    saved = ("expected", "measured")

    def __init__(self, experience: Experience, cost_tolerance: float) -> None:
        self.experience = experience
        self.cost_tolerance = cost_tolerance
        self.expected: Floats | None = None
        """Where the last step ended."""
        self.measured: Floats | None = None
        """The same, as the sensors gave it."""

    def locate(self, model: CheckedModel, measured: Array) -> Floats:
        """The state (D,) that a measurement stands for."""
        if self.expected is not None and self.measured is not None:
            space = model.space
            if space.close(measured, self.expected) or np.array_equal(measured, self.measured):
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
    ) -> Step:
        """Compare a real step with the model's prediction."""
        space = model.space
        state = self.locate(model, measured)
        next_states, costs = (batch[0] for batch in model.successors(state[None]))
        allowed = np.isfinite(costs)
        predicted = next_states[action] if allowed[action] else state
        candidates = np.concatenate(
            [next_states[allowed], state[None], self.experience.outcomes(state, action)]
        )
        if space.close(measured_next, predicted):
            next_state = predicted
        else:
            matched = self._nearest(model, measured_next, candidates)
            next_state = self._place(model, measured_next) if matched is None else matched
        key = space.key(next_state)
        stayed = space.key(state) == key
        same = np.append(np.where(allowed, space.keys(next_states) == key, stayed), stayed)
        same[action] &= allowed[action]
        if not same.any() and allowed[action] and not hasattr(model.raw, "snap"):
            # Small errors add up until the pose has left the model's lattice, with no step at fault.
            same[action] = space.close(measured_next + (state - measured), predicted)

        own_cost = float(costs[action]) if allowed[action] else space.unit_cost
        at_goal = goal is not None and (terminated or cost == 0) and model.at_goal(next_state, goal)
        if cost == 0 and own_cost > 0 and not at_goal and goal is not None:
            raise InputError(
                "cost is 0, but costs off the goal must be positive; pass None to take the model's"
            )
        cost = cost or own_cost
        fell = terminated and not at_goal
        resembles = same & self._costs_agree(cost, np.append(costs, own_cost), own_cost)
        # A fall is never what the model meant, unless it too sees no way on from there.
        unforeseen_fall = fell and bool(np.isfinite(model.successors(next_state[None])[1]).any())
        if unforeseen_fall:
            resembles[:] = False
        return Step(
            state=state,
            action=action,
            cost=cost,
            next_state=next_state,
            goal=goal,
            fell=fell,
            predicted=predicted,
            predicted_cost=float(costs[action]),
            resembles=resembles,
            misplaced=not same[action] or unforeseen_fall,
            follows=state is self.expected,
        )

    def expect(self, state: Floats | None, measured: Array | None = None) -> None:
        self.expected, self.measured = state, None if measured is None else measured.astype(np.float64)

    def _costs_agree(self, cost: float, costs: Floats, own_cost: float) -> Bools:
        slack = self.cost_tolerance + 1e-6  # float32 rewards
        return np.asarray(
            (np.abs(cost - costs) <= slack * costs) | (abs(cost - own_cost) <= slack * own_cost)
        )

    def _place(self, model: CheckedModel, measured: Array) -> Floats:
        space = model.space
        exact = space.integer and measured.dtype.kind in "biu" and space.tolerance.max() < 1
        known = None if exact else self._nearest(model, measured, self.experience.pairs["state"])
        if known is not None:
            return known
        state = snapped(model.raw, measured[None])[0].astype(np.float64)
        if space.integer:
            if np.abs(state - np.round(state)).max() > 1e-6:
                raise InputError(
                    f"state {measured.tolist()} has fractions, but the model's states were integers so far; "
                    "pass floats from the start, or give the model a snap()"
                )
            state = np.round(state)
        return state

    @staticmethod
    def _nearest(model: CheckedModel, measured: Array, candidates: Floats) -> Floats | None:
        close = candidates[model.space.close(candidates, measured)]
        return close[model.space.distance(close, measured).argmin()] if len(close) else None
