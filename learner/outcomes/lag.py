"""Finds a robot's lag in its log, and takes it out, so that the other fits do not see obstacles in it.

Lengths are in typical steps. H is the number of commands on which a move may depend.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.experience.step import STALLED, links
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.lag import Lag, Underway
from raycmax.planner.outcomes.model import Moves


class _Constants(NamedTuple):
    delays: int = 7
    kept: tuple[float, ...] = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9)
    """The candidates. The dynamics residual takes up some of what lies between them."""
    history: int = 40
    """H. The slowest candidate has all but forgotten an older command."""
    judged: int = 100
    searched: int = 1000
    """They are compared on so many steps that follow a change of command, among so many of the latest."""
    misses: tuple[float, float] = (0.05, 0.5)
    """A smaller miss is as good as none, and a larger one has another cause, such as a wall."""
    gains: tuple[float, float] = (0.5, 1.5)
    """Each candidate gets its best gain between these, or a slipping wheel would pass for lag."""
    evidence: tuple[float, float] = (6.0, 0.2)
    """By how much a delay or a lag must lower the loss, at once and for each step: more than one step can."""
    first_look: float = 0.15
    """With this share of that, the model is asked. A robot without lag thus pays no call of it."""
    stale_evidence: float = 2.0
    """The same for stale poses. One jump after a pose that came twice is enough."""
    regular: float = 0.8
    """Poses have a period if this share of the fresh ones came after the same wait."""
    forbidden: float = 0.2
    """Nothing is predicted of a move that owes this share to actions which the model forbids there."""


LAG = _Constants()
_CANDIDATES = [Lag(*pair) for pair in product(range(LAG.delays), LAG.kept)]
_WEIGHTS = np.array([lag.weights(LAG.history) for lag in _CANDIDATES])


class _History(NamedTuple):
    """Of N logged steps."""

    places: Ints
    """(N, H) each step's own, and those of the steps that led up to it; -1 before the first."""
    commands: Ints
    """(N, H) their actions, or -1."""
    repeats: Bools
    """Whether it ended in the very pose in which it began."""
    runs: Ints
    """How many steps in a row did so just before it."""

    @classmethod
    def of(cls, rows: Array) -> "_History":
        previous, columns = np.append(links(rows), -1), [np.arange(len(rows))]
        for _ in range(1, LAG.history):
            columns.append(previous[columns[-1]])
        places, repeats = np.column_stack(columns), (rows["state"] == rows["next_state"]).all(axis=1)
        runs = np.append(repeats, False)[places[:, 1:]].cumprod(axis=1).sum(axis=1)
        return cls(places, np.append(rows["action"], -1)[places], repeats, runs)


def _commanded(model: CheckedModel, states: Floats, commands: Ints) -> tuple[Floats, Bools]:
    """(N, D), (N, H) -> the move (N, H, D) of each command in that state, and whether it is forbidden."""
    moves, each = Moves.of(model, states.copy()), (np.arange(len(states))[:, None], commands)
    given = commands >= 0
    return model.space.moves(*moves)[0][each] * given[..., None], (moves.costs[each] == np.inf) & given


def fit_lag(model: CheckedModel, rows: Array) -> Lag:
    """The candidate that best explains the latest steps."""
    if not len(rows := rows[-LAG.searched :]):
        return Lag()
    steps, history = model.space.typical_steps(rows["reach"]), _History.of(rows)
    made, recent = (
        model.space.difference(rows["next_state"], rows["state"]) / steps,
        history.commands[:, : LAG.delays + 1],
    )
    # A robot that stands has met something, unless it has only just been told to start.
    free = (np.linalg.norm(made, axis=1) > STALLED) | (recent[:, -1] < 0)
    telling = (recent != recent[:, :1]).any(axis=1) | (history.runs > 0)
    chosen = np.flatnonzero(free & telling & ~(history.repeats | rows["bumped"] | rows["fell"]))
    if not len(chosen := chosen[-LAG.judged :]):
        return Lag()
    made, runs = made[chosen], history.runs[chosen]
    # The logged moves belong to earlier states. They tell well enough whether the model is worth asking.
    logged = np.vstack([rows["model_move"], 0 * steps])[history.places[chosen]]
    if not _best(logged / steps, made, runs, LAG.first_look):
        return Lag()
    pause()
    return _best(_commanded(model, rows["state"][chosen], history.commands[chosen])[0] / steps, made, runs, 1)


def _best(ways: Floats, made: Floats, runs: Ints, strictness: float) -> Lag:
    """Given the moves of the commands (N, H, D), the real ones (N, D), and the history's `runs` (N,)."""
    losses = [_losses(ways, made)]
    if runs.any():  # after stale poses, a step shows their moves too
        sums = np.pad(ways, ((0, 0), (1, 0), (0, 0))).cumsum(axis=1)
        ends = (np.arange(1, LAG.history + 1) + runs[:, None]).clip(max=LAG.history)
        pooled = np.take_along_axis(sums, ends[..., None], axis=1) - sums[:, :-1]
        losses.append(_losses(pooled, made))
    totals = np.sum(losses, axis=1)
    totals[:, 1:] += strictness * (LAG.evidence[0] + LAG.evidence[1] * len(made))
    totals[1:] += LAG.stale_evidence
    stale, best = np.unravel_index(totals.argmin(), totals.shape)
    longest = runs[losses[stale][:, best] < losses[0][:, best]].max(initial=0)
    period = 1 + longest * (np.mean(runs == longest) > LAG.regular)
    # A longer run may yet come.
    return replace(_CANDIDATES[best], stale=2 * int(longest), period=int(period))


def _losses(ways: Floats, made: Floats) -> Floats:
    """(N, H, D), (N, D) -> (N, C) for each candidate, the logarithm of its squared miss."""
    expected = _WEIGHTS @ ways
    along, sizes = np.einsum("ncd,nd->nc", expected, made), np.einsum("ncd,ncd->nc", expected, expected)
    gains = np.median((along + 1e-6) / (sizes + 1e-6), axis=0).clip(*LAG.gains)
    squares = (made**2).sum(axis=1)[:, None] - 2 * gains * along + gains**2 * sizes
    return np.asarray(np.log(LAG.misses[0] ** 2 + squares.clip(0, LAG.misses[1] ** 2)))


def without_lag(model: CheckedModel, lag: Lag, rows: Array) -> Array:
    """The steps, each with the action that acted in it and with the move that the lag predicts.

    Stale poses are filled in. A step of which nothing can be said yet gets an infinite `model_cost`.
    """
    if not (lag and len(rows)):
        return rows
    pause()
    rows, history, weights = rows.copy(), _History.of(rows), lag.weights(LAG.history)
    ways, forbidden = _commanded(model, rows["state"], history.commands)
    unseen = history.repeats & (history.runs < lag.stale)
    for run in np.unique(history.runs[closing := ~history.repeats & (history.runs <= lag.stale)]):
        if run:
            places = history.places[closing & (history.runs == run), run::-1]
            first, moves = rows["state"][places[:, 0]], weights @ ways[places]
            miss = model.space.difference(rows["next_state"][places[:, -1]], first + moves.sum(axis=1))
            between = first[:, None] + (moves + miss[:, None] / (run + 1)).cumsum(axis=1)[:, :-1]
            rows["next_state"][places[:, :-1]] = rows["state"][places[:, 1:]] = between
            unseen[places] = False
    acting = history.commands[:, lag.delay]
    rows["model_move"], rows["action"] = weights @ ways, np.where(acting < 0, rows["action"], acting)
    rows["model_cost"][unseen | (acting < 0) | (forbidden @ weights > LAG.forbidden)] = np.inf
    return rows


def underway(lag: Lag, rows: Array) -> Underway | None:
    """After the last of these steps."""
    if not (lag and len(rows := rows[-LAG.history :])) or rows["terminated"][-1]:
        return None
    history = _History.of(rows)
    unseen = int(history.runs[-1] + 1) if history.repeats[-1] and history.runs[-1] < lag.stale else 0
    commands, seen = history.commands[-1], rows["number"][history.places[-1, unseen]]
    return Underway(rows["next_state"][-1], commands[commands >= 0], unseen, int(seen))
