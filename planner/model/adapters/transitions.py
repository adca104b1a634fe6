"""A Gymnasium transition table as arrays. S is the number of states, A of actions and E of entries."""

import logging
from collections.abc import Iterable
from reprlib import repr as brief
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.common.text import shortened
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.model.rewards import cost_of_reward

logger = logging.getLogger(__name__)

_FORMAT = "P[state][action] must list (probability, next state, reward, terminated), all numbered from 0"
_TIE = 1e-9
"""FrozenLake's thirds differ in their last bit."""
_VALUE_TOLERANCE = 1e-10
_MAX_SWEEPS = 200_000


class Transitions:
    """`chances`, `tails`, `heads`, `rewards` and `ends` are (E,), in the order of the table.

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
        self._pairs = np.arange(self.counts.size).repeat(self.counts.ravel())
        self._firsts = self.counts.cumsum() - self.counts.ravel()
        self.tails = self._pairs // self.actions
        moves = (self.chances > 0) & (self.heads != self.tails)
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
            listed = brief(states.tolist())
            raise InputError(f"successes must list states from 0 to {self.states - 1}, not {listed}")
        return self._mask(states)

    def _by_pair(self, combine: np.ufunc, values: Array) -> Array:
        """(E,) -> (S, A)."""
        return combine.reduceat(values, self._firsts).reshape(self.counts.shape)

    def _by_entry(self, values: Array) -> Array:
        """(S, A) -> (E,)."""
        return values.ravel()[self._pairs]

    def likeliest(self) -> Ints:
        """(S, A) the likeliest entry. Of equals the middle one, which Gymnasium lists between its slips."""
        tied = self.chances >= self._by_entry(self._by_pair(np.maximum, self.chances)) - _TIE
        middles = self._by_entry(self._firsts + (self.counts.ravel() - 1) / 2)
        order = np.lexsort((np.abs(np.arange(len(tied)) - middles), ~tied, self._pairs))
        return np.asarray(order[self._firsts].reshape(self.counts.shape))

    def costs(self, unstated: float | Floats) -> Floats:
        """(E,), with `unstated`, one number or (S, A), where a reward says nothing about the cost."""
        astray = (self.chances > 0) & ~self.terminal[self.tails] & ~self.successes[self.heads]
        cost_of_reward(self.rewards[astray].max(initial=0), False, "make that reward 0 or less in the table")
        unstated = self._by_entry(np.broadcast_to(unstated, self.counts.shape))
        return np.where(self.rewards < 0, -self.rewards, unstated)

    def least_expected_costs(self, unstated: float | Floats) -> Floats:
        """(S,) to a success: `inf` where no policy is sure to get there, NaN if the sweeps ran out."""
        safe = self._safe_actions()
        solvable, values = safe.any(axis=1), np.zeros(self.states)
        step_costs = np.where(safe, self._by_pair(np.add, self.chances * self.costs(unstated)), np.inf)
        for _ in range(_MAX_SWEEPS):
            onward = self._by_pair(np.add, self.chances * values[self.heads])
            before, values = values, np.where(solvable, (step_costs + onward).min(axis=1), 0)
            if (values - before <= _VALUE_TOLERANCE * before).all():
                return np.where(solvable | self.successes, values, np.inf)
        return np.full(self.states, np.nan)

    def _safe_actions(self) -> Bools:
        """(S, A) the actions after which a success can still be reached for certain."""
        possible, ends = self.chances > 0, np.flatnonzero(self.successes)
        falls = possible & self.ends & ~self.successes[self.heads]
        safe = ~self.terminal[:, None] & ~self._by_pair(np.logical_or, falls)
        while True:
            edges = possible & self._by_entry(safe)
            tails, heads = self.tails[edges], self.heads[edges]
            steps = cost_to_go(self.states, tails, heads, np.ones(len(tails)), ends)[0]
            risky = safe & self._by_pair(np.logical_or, possible & np.isinf(steps)[self.heads])
            if not risky.any():
                return np.asarray(safe)
            safe &= ~risky


def _read(source: Any) -> tuple[Floats, Ints]:
    """The entries (E, 4), and how many (S, A) each pair has."""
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
        return np.concatenate(outcomes), counts
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        cause = "it is missing" if isinstance(error, LookupError) else shortened(str(error), 200)
        raise InputError(f"the transition table is wrong at {place} ({cause}); {_FORMAT}") from None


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
