"""The outcome model of a robot whose states do not repeat, fitted to its measured steps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.experience.outcomes.beliefs import Doubt
from raycmax.planner.experience.outcomes.contacts import DEVIATIONS, MOST_CONTACTS, ContactSearch
from raycmax.planner.experience.outcomes.dynamics import DynamicsResidual, Moves, robust_spread
from raycmax.planner.experience.outcomes.local import LocalResidual, directions
from raycmax.planner.experience.outcomes.measured import model_moves, typical_steps
from raycmax.planner.experience.outcomes.obstacles import Obstacles
from raycmax.planner.experience.outcomes.places import Workspace, on_circles
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import CheckedModel

_FITTED_STEPS = 1000
"""The latest, to which the dynamics residual is fitted."""
_STALL_RADIUS = 0.25
"""In steps."""


@dataclass(frozen=True)
class ContinuousOutcomes:
    """Never modified."""

    steps: Floats
    """(D,) the length of a typical step along each axis."""
    workspace: Workspace
    spread: Floats
    """(D,) the standard deviation of a predicted next state."""
    noise: Floats
    """(D,) the sensor's."""
    residual: DynamicsResidual | None = None
    local: LocalResidual | None = None
    obstacles: Obstacles | None = None
    stalls: Array | None = None
    """The measured steps on which nothing moved, or the robot fell."""

    def errors(
        self, model: CheckedModel, states: Floats, actions: Ints, moves: Floats, drifts: Floats
    ) -> Floats:
        """(B, D), (B, A), (B, A, D), (B, D) -> (B, A, K) the predicted errors, in steps."""
        count = actions.shape[1]
        pairs = Moves(
            model.space,
            states.repeat(count, axis=0),
            actions.ravel(),
            moves.reshape(-1, len(self.steps)) / self.steps,
            (drifts / self.steps).repeat(count, axis=0),
            self.steps,
        )
        errors = np.zeros((*actions.shape, len(self.steps) + 1))
        if self.residual:
            errors += self.residual(pairs).reshape(errors.shape)
        if self.local:
            places = self._places(model, states, self.local.coordinates)
            errors += self.local(
                places, directions(pairs).reshape(*actions.shape, -1), pairs.idle.reshape(errors.shape)
            )
        return errors

    def _places(self, model: CheckedModel, states: Floats, kind: int) -> Floats:
        """Errors may belong to a whole state, or to a place in the workspace."""
        return self.workspace(model, states) if kind else on_circles(model.space, states, self.steps)

    def correct(self, model: CheckedModel, states: Floats, next_states: Floats, costs: Floats) -> None:
        """Change the model's next states (B, A, D) and costs (B, A) to the expected ones."""
        if self.residual or self.local:
            actions = np.broadcast_to(np.arange(costs.shape[1]), costs.shape)
            errors = self.errors(
                model, states, actions, *model_moves(model.space, states, next_states, costs)
            )
            next_states += errors[..., :-1] * self.steps
            costs *= np.exp(errors[..., -1])
            next_states[:] = snapped(model.raw, next_states.reshape(-1, len(self.steps))).reshape(
                next_states.shape
            )
            costs[~model.is_valid(next_states)] = np.inf

    def hazards(
        self, model: CheckedModel, states: Floats, next_states: Floats, costs: Floats, doubt: Doubt
    ) -> tuple[Floats, Floats]:
        """(B, A) each: the chance of meeting an obstacle, and how many failures the move would repeat."""
        chances, repeats = np.zeros(costs.shape), np.zeros(costs.shape)
        if known := self.obstacles:
            ends = np.where((costs < np.inf)[..., None], next_states, states[:, None])
            heeded = ~doubt.covers(*(known.contacts[name] for name in ("step", "worked", "fell")))
            chances, repeats = known.meet(self.workspace(model, states), self.workspace(model, ends), heeded)
        if self.stalls is not None:
            stalls = self.stalls[~doubt.covers(self.stalls["step"], False, self.stalls["fell"])]
            gaps = np.abs(model.space.difference(states[:, None], stalls["state"]))
            near = (gaps < _STALL_RADIUS * self.steps + DEVIATIONS * self.spread).all(axis=2)
            repeats = np.maximum(repeats, near @ np.eye(costs.shape[1])[stalls["action"]])
        return chances, repeats

    def misses(self, model: CheckedModel, rows: Array) -> Floats:
        """(N, K) in steps, what it fails to predict of measured steps that the model allows."""
        pairs = (rows["action"][:, None], rows["model_move"][:, None], rows["drift"])
        return _errors(model, rows, self.steps) - self.errors(model, rows["state"], *pairs)[:, 0]

    def with_any_stall(self, model: CheckedModel, row: Array) -> Self:
        """Also knows of this step (1,), if it was plainly stopped."""
        made = model.space.difference(row["next_state"], row["state"])
        if np.linalg.norm(made / self.steps) >= np.linalg.norm(row["model_move"] / self.steps) / 4:
            return self
        return replace(self, stalls=row if self.stalls is None else np.concatenate([self.stalls, row]))

    @classmethod
    def fit(
        cls, model: CheckedModel, rows: Array, goal_axes: int, expired: int, off: tuple[str, ...]
    ) -> Self:
        """From measured steps. Contacts up to the step `expired` are old. Parts in `off` are left out."""
        space, zero = model.space, np.zeros(model.space.axes)
        rows = rows[rows["model_cost"] < np.inf]
        if not len(rows):
            return cls(space.scales, Workspace(goal_axes), zero, zero)
        steps = typical_steps(space, rows["reach"])
        workspace = Workspace.measure(model, rows["state"], rows["state"] + rows["model_move"], goal_axes)
        pause()
        errors, moves = _errors(model, rows, steps), rows["model_move"] / steps
        pairs = Moves(space, rows["state"], rows["action"], moves, rows["drift"] / steps, steps)
        still = np.linalg.norm(moves + errors[:, :-1], axis=1) < np.linalg.norm(moves, axis=1) / 4
        usable, latest = ~(still | rows["fell"]), slice(-_FITTED_STEPS, None)

        pause()
        residual, left_out = DynamicsResidual.fit(_some(pairs, latest), errors[latest], 1.0 * usable[latest])
        fitted = cls(steps, workspace, zero, zero)._uncertain_by((errors[latest] - left_out)[usable[latest]])
        pause()
        if residual and "dynamics" not in off:
            fitted, errors = replace(fitted, residual=residual), errors - residual(pairs)

        pause()
        search = ContactSearch(model, rows, steps, workspace, fitted.spread)
        short, stopped = search.judge(errors)
        pause()
        passed = search.passed_later(short) | search.slowed(short & ~stopped)
        samples = usable & (~short | (passed & ~stopped))
        pause()
        if "local" not in off and samples.sum() > 2:
            fitted = fitted._with_local(model, _some(pairs, samples), errors[samples])
        pause()
        if fitted.local and short.any():  # it may explain them
            errors[short] = fitted.misses(model, rows[short])
            short &= search.judge(errors)[0]
        if "obstacles" in off:
            return fitted

        pause()
        fresh, contact = rows["step"] > expired, short & ~rows["arrived"]
        obstacles = search.obstacles((contact & ~passed) | rows["fell"], stopped, contact & passed, fresh)
        pause()
        plain = (
            np.linalg.norm(moves, axis=1) > DEVIATIONS * np.linalg.norm(fitted.spread / steps) + _STALL_RADIUS
        )
        stalled = ((still & plain & ~short) | rows["fell"]) & fresh
        stalls = rows[stalled & ~_worked_later(rows, stalled, usable, steps, model)][-MOST_CONTACTS:]
        return replace(fitted, obstacles=obstacles, stalls=stalls if len(stalls) else None)

    def _uncertain_by(self, misses: Floats) -> Self:
        """`misses` (N, K) are those on steps that were left out of a fit."""
        if not len(misses):
            return self
        spread = robust_spread(misses[:, :-1])
        # On a path that repeats, the local residual explains some of the noise, which is there all the same.
        noise = np.maximum(self.noise, _sensor_noise(misses[:, :-1], spread) * self.steps)
        return replace(self, spread=np.maximum(spread * self.steps, 2**0.5 * noise), noise=noise)

    def _with_local(self, model: CheckedModel, pairs: Moves, errors: Floats) -> Self:
        kinds = [self._places(model, pairs.states, kind) for kind in range(1 + self.workspace.exists)]
        if local := LocalResidual.fit(kinds, directions(pairs), errors, pairs.idle):
            return replace(self, local=local)._uncertain_by(errors[-len(local.left_out) :] - local.left_out)
        return self


def _errors(model: CheckedModel, rows: Array, steps: Floats) -> Floats:
    errors = model.space.difference(rows["next_state"], rows["state"] + rows["model_move"]) / steps
    measured = rows["cost_measured"] & (rows["model_cost"] > 0)
    ratios = np.divide(rows["cost"], rows["model_cost"], out=np.ones(len(rows)), where=measured)
    return np.column_stack([errors, np.log(ratios)])


def _some(pairs: Moves, rows: slice | Bools) -> Moves:
    return Moves(
        pairs.space,
        pairs.states[rows],
        pairs.actions[rows],
        pairs.moves[rows],
        pairs.drifts[rows],
        pairs.steps,
    )


def _sensor_noise(misses: Floats, spread: Floats) -> Floats:
    """(D,) A measurement's error enters two steps in a row, with opposite signs. The world's own does not."""
    if len(misses) < 2:
        return spread / 2**0.5
    apart, together = (robust_spread(misses[1:] + sign * misses[:-1]) ** 2 for sign in (-1, 1))
    return np.asarray(np.sqrt(np.clip((apart - together) / 4, 0, spread**2 / 2)))


def _worked_later(rows: Array, stalled: Bools, moved: Bools, steps: Floats, model: CheckedModel) -> Bools:
    worked = np.zeros(len(rows), bool)
    for row in np.flatnonzero(stalled)[-MOST_CONTACTS:]:
        later = rows[row:][moved[row:] & (rows["action"][row:] == rows["action"][row])]
        gaps = np.abs(model.space.difference(later["state"], rows["state"][row]))
        worked[row] = (gaps < _STALL_RADIUS * steps).all(axis=1).any()
    return worked
