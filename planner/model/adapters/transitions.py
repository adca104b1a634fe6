"""A Gymnasium transition table as arrays. S is the number of states, A of actions and K of outcomes."""

import logging
from collections.abc import Iterable
from reprlib import repr as brief
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.model.rewards import cost_of_reward

logger = logging.getLogger(__name__)

_FORMAT = "P[state][action] must list (probability, next state, reward, terminated), all numbered from 0"
_TIE = 1e-9
"""FrozenLake's thirds differ in their last bit."""
_VALUE_TOLERANCE = 1e-10
_MAX_SWEEPS = 200_000


class Transitions:
    """`chances`, `heads`, `rewards` and `ends` are (S, A, K), padded with outcomes of chance 0.

    Args:
        table: `P`, or an environment that has one.
        successes: The states in which the task is done. By default the terminal states that pay a positive
            reward for entering, or where none does, those that pay most.
    """

    def __init__(self, table: Any, successes: Iterable[int] | None = None) -> None:
        entries, self.counts = _read(table)
        self.chances, self.rewards = entries[..., 0], entries[..., 2]
        self.heads, self.ends = entries[..., 1].astype(np.int64), entries[..., 3] != 0
        self.states, self.actions = self.counts.shape
        moves = (self.chances > 0) & (self.heads != np.arange(self.states)[:, None, None])
        self.successes = self._best_endings(moves) if successes is None else self._checked(successes)
        """(S,) bool."""
        # A fall may also lead back to an ordinary state, such as the start.
        only_ending = self._mask(self.heads[moves & self.ends]) & ~self._mask(self.heads[moves & ~self.ends])
        self.terminal = self.successes | only_ending
        """(S,) bool: nothing follows."""

    def _mask(self, states: Ints) -> Bools:
        return np.isin(np.arange(self.states), states)

    def _best_endings(self, moves: Bools) -> Bools:
        heads, rewards = self.heads[moves & self.ends], self.rewards[moves & self.ends]
        if not len(heads):
            raise InputError(
                "the transition table never terminates; name its goal states with successes=[...]"
            )
        best = np.unique(heads[(rewards > 0) | (rewards == rewards.max())])
        if len(best) > 1 and rewards.max() <= 0:
            logger.warning(
                "No ending pays a prize, so all of the states %s count as the goal; successes names others.",
                brief(best.tolist()),
            )
        return self._mask(best)

    def _checked(self, successes: Iterable[int]) -> Bools:
        states = np.array(list(successes))
        if not len(states) or not np.isin(states, np.arange(self.states)).all():
            raise InputError(f"successes must list states from 0 to {self.states - 1}, not {states.tolist()}")
        return self._mask(states)

    def likeliest(self) -> Ints:
        """(S, A) the likeliest outcome. Of equals the middle one, which Gymnasium lists between its slips."""
        tied = self.chances >= self.chances.max(axis=2, keepdims=True) - _TIE
        off_middle = np.abs(np.arange(tied.shape[2]) - (self.counts[..., None] - 1) / 2)
        return np.asarray(np.where(tied, off_middle, np.inf).argmin(axis=2))

    def costs(self, unstated: float | Floats) -> Floats:
        """(S, A, K), with `unstated`, one number or (S, A), where a reward says nothing about the cost."""
        astray = (self.chances > 0) & ~self.terminal[:, None, None] & ~self.successes[self.heads]
        cost_of_reward(self.rewards[astray].max(initial=0), False, "make that reward 0 or less in the table")
        return np.where(self.rewards < 0, -self.rewards, np.asarray(unstated)[..., None])

    def least_expected_costs(self, unstated: float | Floats) -> Floats:
        """(S,) to a success: `inf` where no policy is sure to get there, NaN if the sweeps ran out."""
        safe = self._safe_actions()
        solvable = safe.any(axis=1)
        step_costs = np.where(safe, (self.chances * self.costs(unstated)).sum(axis=2), np.inf)[solvable]
        chances, heads, values = self.chances[solvable], self.heads[solvable], np.zeros(self.states)
        for _ in range(_MAX_SWEEPS):
            before = values[solvable]
            values[solvable] = (step_costs + (chances * values[heads]).sum(axis=2)).min(axis=1)
            if (values[solvable] - before <= _VALUE_TOLERANCE * before).all():
                return np.where(solvable | self.successes, values, np.inf)
        return np.full(self.states, np.nan)

    def _safe_actions(self) -> Bools:
        """(S, A) the actions after which a success can still be reached for certain."""
        possible = self.chances > 0
        falls = possible & self.ends & ~self.successes[self.heads]
        safe = ~self.terminal[:, None] & ~falls.any(axis=2)
        while True:
            edges = possible & safe[..., None]
            tails, ends = np.nonzero(edges)[0], np.flatnonzero(self.successes)
            hopeless = np.isinf(
                cost_to_go(self.states, tails, self.heads[edges], np.ones(len(tails)), ends)[0]
            )
            risky = safe & (possible & hopeless[self.heads]).any(axis=2)
            if not risky.any():
                return np.asarray(safe)
            safe &= ~risky


def _read(source: Any) -> tuple[Floats, Ints]:
    """The entries (S, A, K, 4), and how many (S, A) each pair has."""
    env = getattr(source, "unwrapped", source)
    if hasattr(env, "step") and not hasattr(env, "P"):
        raise InputError(f"{type(env).__name__} has no transition table P; write a model for it instead")
    table, place = getattr(env, "P", env), "P"
    try:
        counts = np.zeros((len(table), len(table[0])), np.int64)
        outcomes = []
        for state, action in np.ndindex(counts.shape):
            place = f"P[{state}][{action}]"
            if len(table[state]) != counts.shape[1]:
                raise ValueError(f"state 0 has {counts.shape[1]} actions, but this one {len(table[state])}")
            outcomes.append(_checked_outcomes(table[state][action], len(table)))
            counts[state, action] = len(outcomes[-1])
        entries = np.zeros((*counts.shape, counts.max(), 4))
    except (TypeError, ValueError, LookupError) as error:
        cause = "it is missing" if isinstance(error, LookupError) else error
        raise InputError(f"the transition table is wrong at {place} ({cause}); {_FORMAT}") from None
    entries[np.arange(entries.shape[2]) < counts[..., None]] = np.concatenate(outcomes)
    return entries, counts


def _checked_outcomes(listed: Any, states: int) -> Floats:
    outcomes = np.array(listed, np.float64)
    if outcomes.ndim != 2 or outcomes.shape[1] != 4 or not np.isfinite(outcomes).all():
        raise ValueError(f"it holds {listed!r:.80}")
    chances, heads = outcomes[:, :2].T.tolist()
    if min(chances) < 0 or abs(sum(chances) - 1) > 1e-6:
        raise ValueError(f"its probabilities are {chances}")
    if any(head % 1 or not 0 <= head < states for head in heads):
        raise ValueError(f"it leads to {heads}, but there are {states} states")
    return outcomes
