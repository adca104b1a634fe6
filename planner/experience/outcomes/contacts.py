"""Telling which real steps met an obstacle. Lengths are in typical steps of the workspace."""

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.experience.outcomes.obstacles import CONTACT, Obstacles, passages
from raycmax.planner.experience.outcomes.places import Workspace
from raycmax.planner.model.checked_model import CheckedModel

DEVIATIONS = 3.0
"""An error of more than this many is no noise."""
MOST_CONTACTS = 500
_FIRST_DOUBT = 0.6
"""The error that says nothing about obstacles before any step has been seen."""
_SHORT, _STOPPED = 0.25, 0.25
"""A move is cut short if it lacks this share of its length, and stopped if it has made no more than that."""
_LEAST_SHORTFALL, _MOVING = 0.1, 0.25
_LONGEST_RUN = 4
"""Of moves that are added up to see a stall through the noise."""
_SAME_SHARE, _SAME_GROUND = 0.2, 1.5
_STOP_CHANCE, _SHORT_CHANCE, _OLD_CHANCE = 0.98, 0.75, 0.2
"""That an obstacle is right ahead of a move that was stopped, of one that was cut short, and of either once
things have moved: they tend to be put where they were before."""


def cut_short(expected: Floats, real: Floats, follows: Bools, doubt: float) -> tuple[Bools, Bools]:
    """Which of N moves (N, W) were cut short, and which of those stopped. `doubt` is what noise explains."""
    short, stopped = _lacking(expected, real, doubt)
    # The noise of consecutive moves cancels, so their sum shows a stall that none of them does alone.
    hidden = ~short & (np.linalg.norm(expected, axis=1) < 2 * doubt)
    joined, sums = hidden.copy(), np.stack([expected, real])
    for back in range(1, _LONGEST_RUN if hidden.any() else 1):
        joined &= np.roll(follows, back - 1) & np.roll(hidden, back)
        sums += np.roll([expected, real], back, axis=1)
        stopped |= joined & _lacking(sums[0], sums[1], doubt)[1]
    return short | stopped, stopped


def _lacking(expected: Floats, real: Floats, doubt: float) -> tuple[Bools, Bools]:
    lack = np.linalg.norm(expected - real, axis=1)
    # How far each went towards what it lacks. A push from the side takes nothing away, and is no contact.
    meant, made = (
        ((expected - real) * move).sum(axis=1) / np.maximum(lack, 1e-12) for move in (expected, real)
    )
    least = np.maximum(max(doubt, _LEAST_SHORTFALL), _SHORT * np.linalg.norm(expected, axis=1))
    short = (lack > least) & (meant > lack / 2)
    return short, short & (made < _STOPPED * meant)


class ContactSearch:
    """Finds the contacts among N measured steps."""

    def __init__(
        self, model: CheckedModel, rows: Array, steps: Floats, workspace: Workspace, spread: Floats
    ) -> None:
        self.model, self.rows, self.steps, self.workspace = model, rows, steps, workspace
        self.starts, self.ends = (self.workspace(model, rows[name]) for name in ("state", "next_state"))
        nudged = self.workspace(model, rows["next_state"][-1] + np.diag(spread))
        # Axes that move without the workspace, such as those of a finger that pushes a block.
        probes = self.workspace(model, rows["next_state"][-1] + np.diag(0.01 * self.steps))
        self.others = (probes == self.ends[-1]).all(axis=1) & (model.space.periods == 0)
        noise = np.linalg.norm(nudged - self.ends[-1]) / np.sqrt(max(1, self.ends.shape[1]))
        self.doubt = float((DEVIATIONS + 1) * noise)
        self.core = Obstacles.core_for(float(DEVIATIONS * noise))
        self.lacks = np.zeros_like(self.ends)
        self.passages = np.zeros((len(rows), 2), np.int64)

    def judge(self, misses: Floats) -> tuple[Bools, Bools]:
        """Which steps were cut short and which stopped, given what remains (N, K) of their errors."""
        expected = self.workspace(self.model, self.rows["next_state"] - misses[:, :-1] * self.steps)
        self.lacks, made = expected - self.ends, self.ends - self.starts
        self.lacks[self.rows["fell"]] = made[self.rows["fell"]]
        moving = np.linalg.norm(made, axis=1) > _MOVING
        usual = np.median(np.linalg.norm(self.lacks[moving], axis=1)) if moving.sum() > 2 else 0.0
        doubt = max(self.doubt, DEVIATIONS * usual) + _FIRST_DOUBT / len(misses)
        short, stopped = cut_short(expected - self.starts, made, self.rows["follows"], doubt)
        # An obstacle holds the whole robot back. If the rest went on as expected, it has missed its load.
        rest = (self.model.space.difference(self.rows["next_state"], self.rows["state"]) / self.steps)[
            :, self.others
        ]
        went, off = np.linalg.norm(rest, axis=1), np.linalg.norm(misses[:, :-1][:, self.others], axis=1)
        held = (went < _MOVING) | (off > _MOVING * went)
        return short & held, stopped & held

    def _normals(self, chosen: Bools | Ints) -> Floats:
        lacks = self.lacks[chosen]
        return np.asarray(lacks / np.maximum(np.linalg.norm(lacks, axis=1, keepdims=True), 1e-12))

    def passed_later(self, short: Bools) -> Bools:
        """Whether the robot has since been where each step that was cut short had met something."""
        ahead = self.ends[short] + max(self.core, 1.5 * self.doubt) * self._normals(short)
        self.passages[short] = passages(
            ahead, self.starts, self.ends, self.rows["step"].copy(), self.core / 2
        )
        return np.asarray(self.passages[:, 1] > self.rows["step"])

    def slowed(self, short: Bools) -> Bools:
        """Which of these moves lack the same share of their length as one beside them, as in mud."""
        rows, found = np.flatnonzero(short)[-MOST_CONTACTS:], np.zeros_like(short)
        made, lacks = (np.linalg.norm(ways[rows], axis=1) for ways in (self.ends - self.starts, self.lacks))
        shares, ends = made / (made + lacks), self.ends[rows]
        alike = (np.abs(shares[:, None] - shares) < _SAME_SHARE) & (
            np.linalg.norm(ends[:, None] - ends, axis=2) < _SAME_GROUND
        )
        found[rows] = alike.sum(axis=1) > 1
        return found

    def obstacles(self, standing: Bools, stopped: Bools, refuted: Bools, fresh: Bools) -> Obstacles | None:
        rows, chosen = self.rows, np.flatnonzero(standing)[-MOST_CONTACTS:]
        if not (len(chosen) and self.workspace.exists):
            return None
        contacts = np.zeros(len(chosen), CONTACT)
        contacts["step"], contacts["fell"] = rows["step"][chosen], rows["fell"][chosen]
        contacts["stopped"], contacts["worked"] = (
            (stopped | rows["fell"])[chosen],
            self.passages[chosen, 0] > 0,
        )
        # Where moves that were cut short have mostly led on after all, they tell of mud or of a poor model.
        reliability = (1 + (standing & stopped).sum()) / (1 + (standing & stopped).sum() + refuted.sum())
        contacts["weight"] = np.where(contacts["stopped"], _STOP_CHANCE, _SHORT_CHANCE * reliability)
        contacts["stopped"] &= fresh[chosen]
        contacts["weight"][~fresh[chosen]] = _OLD_CHANCE
        normals, clear = self._normals(chosen), fresh & ~rows["fell"]
        places = self.ends[chosen] - self.core * normals * contacts["fell"][:, None]
        free = np.concatenate(
            [(self.starts + share * (self.ends - self.starts))[clear] for share in (0, 1 / 3, 2 / 3)]
        )
        return Obstacles.of(contacts, places, normals, free, np.tile(rows["step"][clear], 3), self.core)
