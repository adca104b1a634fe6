"""The outcome model where states do not repeat: residuals, obstacles, and a margin for the rest.

K is the number of the residuals' outputs: the D axes, and the logarithm of the cost.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, lean
from raycmax.planner.experience.step import STALLED, Step
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.dead_band import DeadBand
from raycmax.planner.outcomes.dynamics import DynamicsResidual, Pairs
from raycmax.planner.outcomes.falls import SmoothFalls
from raycmax.planner.outcomes.lag import NO_LAG, Lag, Underway
from raycmax.planner.outcomes.local import LocalResidual
from raycmax.planner.outcomes.margin import Margin
from raycmax.planner.outcomes.model import NO_DOUBT, Boldness, Doubt, Failures, Moves, Prices
from raycmax.planner.outcomes.obstacles import OBSTACLES, Obstacles
from raycmax.planner.outcomes.places import Workspace


@dataclass(frozen=True, eq=False)
class SmoothOutcomes:
    steps: Floats
    """(D,) the length of a typical step along each axis."""
    workspace: Workspace
    spread: Floats
    """(D,) the standard deviation of what no residual explains."""
    noise: Floats
    """(D,) the sensor's."""
    residual: DynamicsResidual | None = None
    local: LocalResidual | None = None
    obstacles: Obstacles | None = None
    stalls: Array | None = None
    """The logged steps on which nothing moved."""
    falls: SmoothFalls | None = None
    changing: bool = False
    margin: Margin | None = None
    newest: int = 0
    """The number of the last step that it was fitted to."""
    lag: Lag = NO_LAG
    """All else is about moves from which this has been taken out."""
    underway: Underway | None = None
    dead_band: DeadBand | None = None

    veers = False

    @cached_property
    def failures(self) -> Failures:
        found = [Failures(np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, bool))]
        if self.obstacles:
            found.append(self.obstacles.failures)
        if self.stalls is not None:
            found.append(_as_failures(self.stalls))
        if self.falls:
            found.append(_as_failures(self.falls.rows))
        return Failures(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def same_start(self) -> Floats:
        """(D,) how near a failed move's start the same action counts as the same move."""
        return STALLED * self.steps + OBSTACLES.deviations * self.spread

    @property
    def suspects(self) -> bool:
        return self.obstacles is not None

    def predict(
        self,
        model: CheckedModel,
        moves: Moves,
        goals: Floats,
        prices: Prices,
        boldness: Boldness,
        robot: Floats | None = None,
    ) -> None:
        if self.dead_band:
            self.dead_band.charge(model, moves, self.steps, prices)
        self.expect(model, moves)
        if self.falls:
            self.falls.charge(model, moves, goals, prices, boldness.doubt)
        if self.obstacles or self.stalls is not None:
            chances, repeats = self.hazards(model, moves, boldness.doubt)
            # To meet a contact again is no mere suspicion, even if it only cut a move short.
            caution = np.where(repeats[1] > 0, max(boldness.caution, 1), boldness.caution)
            moves.costs[:] += prices.collision * caution * chances / (1 - chances)
            moves.costs[:] += np.where(
                repeats[0] < OBSTACLES.most_repeats, prices.repeat * repeats[0], np.inf
            )
        if self.margin:
            self.margin.charge(model, moves, goals, prices, robot)

    def stops(self, model: CheckedModel, moves: Moves) -> Bools:
        return np.asarray(self.hazards(model, moves, NO_DOUBT)[1][0] > 0)

    def expect(self, model: CheckedModel, moves: Moves, doubt: Doubt = NO_DOUBT) -> None:
        if self.residual or self.local:
            states, next_states, costs = moves
            _correct(self._errors(model, states, self._pairs(model, moves)), self.steps, next_states, costs)
            if model.members.snap:
                flat = snapped(model.raw, next_states.reshape(-1, len(self.steps)))
                next_states[:] = flat.reshape(next_states.shape)
            if model.tests_validity:
                costs[~model.is_valid(next_states)] = np.inf

    def hazards(self, model: CheckedModel, moves: Moves, doubt: Doubt) -> tuple[Floats, Floats]:
        """The chance (B, A) of meeting an obstacle, and (2, B, A) the stops and other contacts met again."""
        states, next_states, costs = moves
        chances, repeats = np.zeros(costs.shape), np.zeros((2, *costs.shape))
        if known := self.obstacles:
            ends = np.where((costs < np.inf)[..., None], next_states, states[:, None])
            heeded = ~doubt.covers(known.failures) | known.contacts["fell"]
            places = self.workspace(model, np.concatenate([states, ends.reshape(-1, ends.shape[2])]))
            chances, repeats = known.meet(
                places[: len(states)], places[len(states) :].reshape(*costs.shape, -1), heeded
            )
        if self.stalls is not None:
            stalls = self.stalls[~doubt.covers(_as_failures(self.stalls))]
            gaps = np.abs(model.space.difference(states[:, None], stalls["state"]))
            near = (gaps < self.same_start).all(axis=2)
            repeats[0] = np.maximum(repeats[0], near @ np.eye(costs.shape[1])[stalls["action"]])
        return chances, repeats

    def hazard_of(self, model: CheckedModel, state: Floats, action: int, doubt: Doubt) -> tuple[float, float]:
        """`hazards` for one move."""
        if not len(self.failures.steps):
            return 0.0, 0.0
        self.expect(model, moves := Moves.of(model, state[None]))
        chances, repeats = self.hazards(model, moves, doubt)
        return float(chances[0, action]), float(repeats[0, 0, action])

    def retries(self, model: CheckedModel, state: Floats, action: int, doubt: Doubt) -> bool:
        believed, heeded = (self.hazard_of(model, state, action, each)[1] > 0 for each in (NO_DOUBT, doubt))
        return believed and not heeded

    def failed(self, step: Step, number: int) -> bool:
        return bool(number in self.failures.steps)

    def misses(self, model: CheckedModel, rows: Array) -> Floats:
        """(N, K) in steps, what it fails to predict of logged steps that the model allows."""
        pairs = Pairs.logged(model.space, rows, self.steps)
        return model_errors(model, rows, self.steps) - self._errors(model, rows["state"], pairs)

    def places(self, model: CheckedModel, states: Floats, by_position: bool) -> Floats:
        """Errors may belong to a whole state, or to a place in the workspace."""
        return self.workspace(model, states) if by_position else model.space.embed(states, self.steps)

    def _pairs(self, model: CheckedModel, moves: Moves) -> Pairs:
        return Pairs.of(model.space, moves, self.steps)

    def _errors(self, model: CheckedModel, states: Floats, pairs: Pairs) -> Floats:
        """(N, K) in steps, for the same number of pairs from each of the `states`."""
        errors = (
            self.residual(pairs) if self.residual else np.zeros((len(pairs.actions), len(self.steps) + 1))
        )
        if self.local:
            self.local.add_to(errors, self.places(model, states, self.local.by_position), pairs)
        return errors


@lean
def _correct(errors: Floats, steps: Floats, next_states: Floats, costs: Floats) -> None:
    for row in range(costs.shape[0]):
        for action in range(costs.shape[1]):
            error = errors[row * costs.shape[1] + action]
            for axis in range(len(steps)):
                next_states[row, action, axis] += error[axis] * steps[axis]
            if error[-1]:
                costs[row, action] *= np.exp(error[-1])


def model_errors(model: CheckedModel, rows: Array, steps: Floats) -> Floats:
    """(N, K) in steps, of logged steps that the model allows."""
    errors = model.space.difference(rows["next_state"], rows["state"] + rows["model_move"]) / steps
    measured = rows["cost_measured"] & (rows["model_cost"] > 0)
    ratios = np.divide(rows["cost"], rows["model_cost"], out=np.ones(len(rows)), where=measured)
    return np.column_stack([errors, np.log(ratios)])


def _as_failures(rows: Array) -> Failures:
    return Failures(rows["number"], np.zeros(len(rows), bool), rows["fell"])
