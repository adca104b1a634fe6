"""The outcome model as a search reads it: the snapshot parts `beliefs` and `outcomes`."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.planner.experience.outcomes.beliefs import NO_DOUBT, Beliefs, Doubt
from raycmax.planner.experience.outcomes.continuous import ContinuousOutcomes
from raycmax.planner.experience.outcomes.margin import share_forbidden, share_invalid, share_missing
from raycmax.planner.experience.outcomes.risk import RiskMap
from raycmax.planner.experience.outcomes.shift import shifted
from raycmax.planner.model.checked_model import CheckedModel

_MOST_REPEATS = 5
"""A move that has failed this often is taken to be impossible."""
_MISS = 8
"""In typical moves, for missing the goal."""
_SHALLOW_CHANCE = 0.75
_LIKELY = 0.7
"""At full caution, a pair is taken to go wrong if its chance is within this of certainty."""
_NEAR = 2.5
"""In steps, how far from the robot a margin is worth further calls of the model."""


@dataclass(frozen=True)
class Prices:
    """What a search pays for what may go wrong."""

    surcharge: float
    """For an untried pair of a lattice that is as likely to go wrong as right."""
    collision: float
    repeat: float
    """For a move like one that was stopped. It exceeds any likely detour."""
    shallow: bool = False
    """Such a search would walk through everything cheaper before it paid a large surcharge."""
    frugal: bool = False
    """The model is slow, so a margin that needs further calls of it is kept on the next move alone."""

    def of_risk(self, chances: Floats) -> Floats:
        """The surcharge is in proportion to the failures to expect before such a pair works."""
        chances = np.minimum(chances, _SHALLOW_CHANCE) if self.shallow else chances
        return self.surcharge * chances / (1 - chances) + self.collision * chances


@dataclass(frozen=True)
class Stance:
    """How far a search heeds what has gone wrong."""

    caution: float = 1.0
    """From 1 down to 0, the share that is charged of the price of what is only suspected."""
    doubt: Doubt = NO_DOUBT
    corrected: bool = True
    """Whether the residuals apply."""


@dataclass(frozen=True)
class OutcomeModel:
    """On a lattice it has `risk` and `shifts`, and relies on the beliefs. Elsewhere it has `continuous`."""

    risk: RiskMap | None = None
    shifts: Array | None = None
    """(A,) as `usual_shifts` gives them."""
    continuous: ContinuousOutcomes | None = None
    margin: Floats | None = None
    """(M, D) the offsets by which a predicted state should still be valid."""

    @property
    def suspects(self) -> bool:
        """Whether caution makes any difference."""
        return bool(self.risk or self.shifts is not None or (self.continuous and self.continuous.obstacles))

    def predict(
        self,
        model: CheckedModel,
        beliefs: Beliefs,
        edges: tuple[Floats, Floats, Floats],
        goals: Floats,
        prices: Prices,
        stance: Stance,
        robot: Floats | None = None,
    ) -> None:
        """For states (B, D), turn the model's next states and costs into the expected ones, in place."""
        states, next_states, costs = edges
        if self.continuous:
            if stance.corrected:
                self.continuous.correct(model, *edges)
            chances, repeats = self.continuous.hazards(model, *edges, stance.doubt)
            chances = stance.caution * chances / (1 - chances) + self._grazing(
                model, states, next_states, prices, robot
            )
            costs += prices.collision * chances + prices.repeat * repeats
            if self.margin is not None and not prices.shallow:
                allowed, errors = np.nonzero(costs < np.inf), (self.continuous.spread, self.continuous.steps)
                misses = share_missing(model, next_states[allowed], goals[allowed[0]], *errors)
                costs[allowed] += _MISS * model.space.unit_cost * misses
            costs[repeats >= _MOST_REPEATS] = np.inf
            return
        untried = (costs < np.inf) & ~beliefs.correct(model.space, *edges, stance.doubt)
        if stance.caution:
            self._guess(model, edges, untried, prices, stance)

    def may_guess(self, model: CheckedModel, states: Floats, stance: Stance) -> Bools:
        """(B, D) -> (B,), false where `predict` leaves a lattice's untried pairs as the model has them."""
        if (
            stance.caution
            and stance.corrected
            and self.shifts is not None
            and self.shifts["everywhere"].any()
        ):
            return np.ones(len(states), bool)
        return self.risk.near(model, states) if stance.caution and self.risk else np.zeros(len(states), bool)

    def _guess(
        self,
        model: CheckedModel,
        edges: tuple[Floats, Floats, Floats],
        untried: Bools,
        prices: Prices,
        stance: Stance,
    ) -> None:
        """What the `untried` pairs (B, A) of a lattice will do, and the price of their doing otherwise."""
        (states, next_states, costs), shifts = edges, self.shifts if stance.corrected else None

        def shift(wanted: Bools) -> None:
            assert shifts is not None
            shifted(model, next_states, shifts["error"], wanted)
            np.multiply(costs, shifts["cost_factor"], out=costs, where=wanted)

        if shifts is not None:
            shift(untried & shifts["everywhere"])
        if self.risk:
            chances = untried * self.risk.chances(model, states, next_states, untried)
            if shifts is not None:
                shift(likely := shifts["where_wrong"] & (chances > 1 - stance.caution * _LIKELY))
                chances[likely] = 1 - chances[likely]  # now the model's outcome would be the surprise
            costs += stance.caution * prices.of_risk(chances)

    def _grazing(
        self, model: CheckedModel, states: Floats, next_states: Floats, prices: Prices, robot: Floats | None
    ) -> Floats:
        """(B, A) the chance that noise takes a move into what the model forbids."""
        shares = np.zeros(next_states.shape[:2])
        if self.margin is None or self.continuous is None:
            return shares
        if model.tests_validity:
            return share_invalid(model, states, next_states, self.margin)
        if robot is not None and not (prices.shallow and model.is_costly):
            near = np.linalg.norm(model.space.difference(states, robot) / self.continuous.steps, axis=1) < (
                1e-9 if prices.frugal else _NEAR
            )
            if near.any():
                shares[near] = share_forbidden(model, states[near], self.margin)
        return shares
