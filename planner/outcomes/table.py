"""The outcome model where states repeat: what each tried pair did, and a risk for the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.experience.step import Step
from raycmax.planner.keyed_rows import FrozenRows, KeyedRows
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import with_every_action
from raycmax.planner.model.space import Space
from raycmax.planner.outcomes.falls import LatticeFalls
from raycmax.planner.outcomes.model import NO_DOUBT, Boldness, Doubt, Failures, Moves, Prices
from raycmax.planner.outcomes.risk import RISK, RiskMap
from raycmax.planner.outcomes.shifts import Shifts
from raycmax.planner.snapshot import Growing


def pair_table(axes: int) -> KeyedRows:
    """For each tried pair, the one outcome that a search should count on. A fall has an infinite cost."""
    return KeyedRows(
        [
            ("state", "f8", (axes,)),
            ("action", "i8"),
            ("predicted", "f8", (axes,)),
            ("predicted_cost", "f8"),
            ("next_state", "f8", (axes,)),
            ("cost", "f8"),
            ("wrong", "?"),  # it differs from the model's, or is `bumped`
            ("bumped", "?"),  # the robot moved, but its bumper met something
            ("worked", "?"),  # the model's outcome has been seen at some time
            ("step", "i8"),
            ("tries", "i8"),  # 0 once it has expired
        ]
    )


def doubted(pairs: Array, doubt: Doubt) -> Bools:
    """Which of these rows of a `pair_table` are due for another try."""
    return doubt.covers(Failures(pairs["step"], pairs["worked"], pairs["cost"] == np.inf))


def surcharges(chances: Floats, prices: Prices) -> Floats:
    """For untried pairs, in proportion to the failures to expect before one works."""
    chances = np.minimum(chances, RISK.shallow_chance) if prices.shallow else chances
    return prices.surcharge * chances / (1 - chances) + prices.collision * chances


class Noise(NamedTuple):
    """How a noisy world behaves, for P tried pairs of M outcomes each."""

    shares: Floats
    """(A, A + 2): how often an action acts as each action, as standing still, or as none of them."""
    tries: Floats
    """(A,) how many tries each row of those rests on."""
    pooled: Floats
    """(P,) the weight of the shares beside the pair's own outcomes."""
    weights: Floats
    """(P, M)"""
    next_states: Floats
    """(P, M, D)"""
    costs: Floats
    """(P, M)"""
    falls: Bools
    """(P, M)"""
    bumps: Bools
    """(P, M)"""


@dataclass(frozen=True, eq=False)
class TableOutcomes(Growing):
    rows: FrozenRows
    risk: RiskMap | None = None
    noise: Noise | None = None
    """None unless a pair may do one thing or another."""
    shifts: Shifts | None = None
    falls: LatticeFalls | None = None
    changing: bool = False

    @property
    def pairs(self) -> KeyedRows:
        return self.rows.table

    @cached_property
    def failures(self) -> Failures:
        wrong = self.pairs.rows[self.pairs["wrong"]]
        return Failures(wrong["step"], wrong["worked"], wrong["cost"] == np.inf)

    @property
    def veers(self) -> Bools | bool:
        return self.noise.shares.diagonal() <= 0.5 if self.noise else False

    @property
    def suspects(self) -> bool:
        return bool(self.risk or self.shifts)

    def may_guess(self, model: CheckedModel, states: Floats) -> Bools:
        """(B, D) -> (B,), false where `predict` leaves the untried pairs as the model has them."""
        everywhere = bool(self.shifts and self.shifts.everywhere.any())
        return (
            self.risk.near(model, states)
            if self.risk and not everywhere
            else np.full(len(states), everywhere)
        )

    def _rows_of(self, space: Space, states: Floats) -> Ints:
        """(B, D) -> (B, A), with -1 for a pair that was never tried."""
        return self.pairs.find(with_every_action(space.keys(states), space.actions))

    def tried(self, space: Space, states: Floats) -> Bools:
        """(B, D) -> (B, A), at any time."""
        return self._rows_of(space, states) >= 0

    def expect(self, model: CheckedModel, moves: Moves, doubt: Doubt = NO_DOUBT) -> None:
        self.correct(model.space, moves, doubt)

    def stops(self, model: CheckedModel, moves: Moves) -> Bools:
        stops = (rows := self._rows_of(model.space, moves.states)) >= 0
        held, keys = self.pairs.rows[rows[stops]], model.space.keys
        stops[stops] = held["wrong"] & (keys(held["next_state"]) != keys(moves.next_states[stops]))
        return stops

    def correct(self, space: Space, moves: Moves, doubt: Doubt = NO_DOUBT, bump: float = 0.0) -> Bools:
        """Put the believed outcomes in place of the model's, with a price for a `bump` on the way.

        Returns which pairs (B, A) have been tried.
        """
        rows = self._rows_of(space, moves.states)
        tried = rows >= 0
        if tried.any():
            origins, actions = np.nonzero(tried)
            held = self.pairs.rows[rows[origins, actions]]
            tried[origins, actions] = held["tries"] > 0
            wrong = held["wrong"] & ~doubted(held, doubt) if any(doubt) else held["wrong"]
            changed = origins[wrong], actions[wrong]
            moves.next_states[changed], moves.costs[changed] = held["next_state"][wrong], held["cost"][wrong]
            moves.costs[changed] += bump * held["bumped"][wrong]
        return tried

    def predict(
        self,
        model: CheckedModel,
        moves: Moves,
        goals: Floats,
        prices: Prices,
        boldness: Boldness,
        robot: Floats | None = None,
    ) -> None:
        untried = (moves.costs < np.inf) & ~self.correct(model.space, moves, boldness.doubt, prices.repeat)
        if boldness.caution:
            self._guess(model, moves, untried, prices, boldness)
        if self.falls:
            self.falls.charge(model, moves, goals, prices, boldness.doubt)

    def _guess(
        self, model: CheckedModel, moves: Moves, untried: Bools, prices: Prices, boldness: Boldness
    ) -> None:
        if shifts := self.shifts:
            shifts.apply(model, moves, untried & shifts.everywhere)
        if self.risk:
            chances = untried * self.risk.chances(model, moves.states, moves.next_states, untried)
            if shifts:
                shifts.apply(
                    model,
                    moves,
                    likely := shifts.where_wrong & (chances > 1 - min(boldness.caution, 1) * RISK.likely),
                )
                chances[likely] = 1 - chances[likely]  # now the model's outcome would be the surprise
            moves.costs[:] += boldness.caution * surcharges(chances, prices)

    def retries(self, model: CheckedModel, state: Floats, action: int, doubt: Doubt) -> bool:
        row = self._rows_of(model.space, state[None])[0, action]
        return bool(row >= 0 and self.pairs["wrong"][row] and doubted(self.pairs.rows[[row]], doubt)[0])

    def failed(self, step: Step, number: int) -> bool:
        return step.discrepancy or step.bumped_on_the_way

    def split(self) -> tuple[Array, Any]:
        return self.rows.base, self._additions

    @cached_property
    def _additions(self) -> tuple[Any, ...]:
        return self.rows.additions, self.risk, self.noise, self.shifts, self.falls, self.changing

    @classmethod
    def join(cls, base: Array, additions: Any) -> Self:
        return cls(FrozenRows(KeyedRows.join(base, additions[0])), *additions[1:])
