"""Keeps the outcome model up to date where states repeat."""

from collections.abc import Callable
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.learner.log import Log
from raycmax.learner.outcomes.change import CHANGE, Volatility
from raycmax.learner.outcomes.falls import FALL_FIT, lattice_falls
from raycmax.learner.outcomes.fitter import BODY, Evidence, Fitter, Lesson, News
from raycmax.learner.outcomes.lattice import Lattice
from raycmax.learner.outcomes.noise import fit_noise, is_noisy, noise_of
from raycmax.learner.outcomes.risk import Kernels, fit_risk, workspace_step
from raycmax.learner.outcomes.shift import fit_shifts
from raycmax.planner.experience.step import Step
from raycmax.planner.keyed_rows import FrozenRows
from raycmax.planner.model.keys import combine
from raycmax.planner.outcomes.falls import LatticeFalls
from raycmax.planner.outcomes.risk import RiskMap
from raycmax.planner.outcomes.shifts import Shifts
from raycmax.planner.outcomes.table import Noise, TableOutcomes, pair_table

_Fitted = tuple[RiskMap | None, Kernels, Shifts | None, int, int]
"""With the counts of pairs and of news that it knows of."""


class TableFitter(Fitter):
    """Its table has the keys and the order of `Experience.pairs`. The parts in `off` are left out."""

    states_repeat = can_wait = True

    def __init__(self, evidence: Evidence, lattice: Lattice | None, off: tuple[str, ...]) -> None:
        super().__init__(evidence)
        self._lattice, self._off = lattice, off
        self._table = pair_table(evidence.model.space.axes)
        self._step = workspace_step(evidence.model, evidence.origin)
        self._risk: RiskMap | None = None
        self._kernels = Kernels()
        self._noise: Noise | None = None
        self._shifts: Shifts | None = None
        self._fitted_pairs = 0
        self._volatility, self._flickers = _changes_in(evidence.log)
        """The second is how often a pair has both stalled and worked within one trip."""
        self._news = self._fitted_news = 0
        """Plans that were made between some news and its fit lack the new risks."""
        self._outcomes: TableOutcomes | None = None
        self._follow(None)
        self._falls = lattice_falls(evidence, bool(self._noise))
        self.end_trip()

    @property
    def outcomes(self) -> TableOutcomes:
        changing = self.evidence.experience.contradictions > 0
        self._outcomes = self._outcomes or TableOutcomes(
            FrozenRows(self._table), self._risk, self._noise, self._shifts, self._falls, changing
        )
        return self._outcomes

    def suits(self, step: Step) -> bool:
        states = np.stack([step.state, step.next_state])
        return self._lattice is None or self._lattice.holds(self.evidence.model, states)

    def suited(self, rows: Array) -> Bools:
        if self._lattice is None or self._lattice.spacing is None:
            return super().suited(rows)
        return np.asarray(~self._lattice.strays(self.evidence.model, rows["matched"]).any(axis=1))

    def observe(self, step: Step) -> News:
        experience, table = self.evidence.experience, self._table
        row = experience.row(step.state, step.action)
        pair = experience.pairs.rows[row]
        held = table.rows[table.find(np.array([pair["key"]]))[0]].copy() if pair["tries"] > 1 else None
        if held is None or pair["weights"].sum() <= 1:  # the robot's own first try
            self._volatility = self._volatility.counting(False, step.blocked)
        elif held["step"] > self.evidence.log.trip_starts[-1]:
            self._flickers += bool(pair["run"] == 1)
        elif (pair["run"] == 1) == step.blocked:  # it worked last time
            self._volatility = self._volatility.counting(True, step.blocked)
        noisy, news = bool(self._noise), self._follow(np.array([row]))
        closes = (self._falls or step.fell or noisy != bool(self._noise)) and self._closes_anew()
        if not (news or closes):
            return News.NONE
        self.changes, self._news = self.changes + 1, self._news + 1
        was_wrong = held is not None and held["wrong"]
        cheaper = closes or was_wrong or self._noise or self._is_a_shortcut(step)
        return News.CHEAPER if cheaper else News.DEARER

    def hear(self, rows: Array) -> News:
        experience, noisy = self.evidence.experience, bool(self._noise)
        found = experience.pairs.find(experience.keys(rows["matched"][:, 0], rows["action"].copy()))
        keys = experience.pairs["key"][found := np.unique(found[found >= 0])]
        was_wrong = np.append(self._table["wrong"], False)[self._table.find(keys)].any()
        news = self._follow(found)
        closes = (self._falls or rows["fell"].any() or noisy != bool(self._noise)) and self._closes_anew()
        if not (news or closes):
            return News.NONE
        self.changes, self._news = self.changes + 1, self._news + 1
        shortcuts = (rows["misplaced"] & ~rows["contact"]) | (rows["cost"] < rows["model_cost"])
        return News.CHEAPER if closes or was_wrong or self._noise or shortcuts.any() else News.DEARER

    def reconsider(self) -> News:
        self._table.keep(np.zeros(0, np.int64))
        self._follow(None)
        self._closes_anew()
        self.changes, self._news = self.changes + 1, self._news + 1
        return News.CHEAPER

    def without_body(self, rows: Array) -> tuple[Array, Bools]:
        """Neither a step that it puts down to noise says anything, nor one that errs as its action always
        does."""
        space, rows = self.evidence.model.space, rows.copy()
        rows["state"], rows["next_state"] = rows["matched"].swapaxes(0, 1)
        keys = self.evidence.experience.keys(rows["state"], rows["action"].copy())
        telling = (found := self._table.find(keys)) >= 0
        held, own = self._table.rows[found[telling]], rows[telling]
        believed = held["wrong"] & (space.keys(held["next_state"]) == space.keys(own["next_state"]))
        telling[telling] = believed | ~own["misplaced"]
        if shifts := self._shifts:
            errors = space.difference(rows["next_state"], rows["state"] + rows["model_move"])
            usual = space.close(errors, shifts.errors[rows["action"]])
            telling &= ~(usual & shifts.everywhere[rows["action"]])
        return rows, telling | rows["fell"]

    def lesson(self, kind: str) -> Lesson | None:
        if kind != BODY:
            return None
        space, shifts = self.evidence.model.space, self._shifts
        errors = (
            shifts.errors * shifts.everywhere[:, None] if shifts else np.zeros((space.actions, space.axes))
        )
        return {"shifts": errors} | ({"noise": self._noise.shares} if self._noise else {})

    def _of_all(self, name: str) -> Floats | None:
        """That entry of the other robots' lessons, if each has it."""
        lessons = self.evidence.taught(BODY)
        return (
            np.array([each[name] for each in lessons])
            if lessons and all(name in each for each in lessons)
            else None
        )

    def _closes_anew(self) -> bool:
        def closed(falls: LatticeFalls | None) -> bytes:
            return falls.closed.rows.tobytes() if falls else b""

        before, self._falls = self._falls, lattice_falls(self.evidence, bool(self._noise))
        return closed(before) != closed(self._falls)

    def _is_a_shortcut(self, step: Step) -> bool:
        """Whether the step cost less than expected, or got further than the heuristic allows for its cost."""
        if step.goal is None or step.cost < step.predicted_cost * (1 - self.evidence.settings.cost_tolerance):
            return True
        ends = np.stack([step.state, step.next_state])
        before, after = self.evidence.model.estimate(ends, np.tile(step.goal, (2, 1)))[0]
        return bool(before > (step.cost + after) * (1 + 1e-9))

    def _follow(self, rows: Ints | None) -> bool:
        """Conclude anew from these rows of the experience, or from all. Returns whether that is news."""
        experience, earlier, self._outcomes = self.evidence.experience, self._noise, None
        last = self._table["key"][-1:].copy()
        if (experience.pairs.find(last) != len(self._table) - 1).any():  # the experience has made room
            self._table.keep(np.zeros(0, np.int64))
            self._take(np.arange(len(experience.pairs)), None)
        only_noise, self._noise = None, None
        in_question = rows is None or earlier or experience.pairs["flips"][rows].any()
        others = self._of_all("noise") if experience.repeats < FALL_FIT.steady else None
        if (
            in_question
            and "noise" not in self._off
            and (others is not None or is_noisy(experience, self._flickers))
        ):
            self._noise, only_noise = fit_noise(experience, self.evidence.noise_shares, others)
            self.evidence.noise_shares = self._noise.shares
        if rows is None or self._noise or earlier:
            rows = np.arange(len(experience.pairs))
        return self._take(rows, only_noise) or bool(self._noise) != bool(earlier)

    def _take(self, rows: Ints, only_noise: Bools | None) -> bool:
        """Believe the latest outcome of these pairs. In a noisy world it is the model's for those that are
        `only_noise` (N,), and the most frequent one for the others."""
        pairs, each, table = self.evidence.experience.pairs.rows[rows], np.arange(len(rows)), self._table
        slots = pairs["latest"] if only_noise is None else pairs["weights"].argmax(axis=1)
        wrong = ~pairs["resembles"][each, slots, pairs["action"]]
        if only_noise is not None:
            wrong &= ~only_noise
        wrong |= (bumped := pairs["bumps"][each, slots])
        next_states = np.where(wrong[:, None], pairs["next_states"][each, slots], pairs["predicted"])
        costs = np.where(pairs["falls"][each, slots], np.inf, pairs["costs"][each, slots])
        costs = np.where(wrong & (pairs["predicted_cost"] < np.inf), costs, pairs["predicted_cost"])

        own = table.edit(pairs["key"].copy())
        news = (table["wrong"][own] != wrong) | (table["bumped"][own] != bumped)
        if wrong.any():
            moved = (table["next_state"][own] != next_states).any(axis=1)
            news |= wrong & (moved | ~np.isclose(table["cost"][own], costs, 0.01, 0))
        table["next_state"][own], table["cost"][own], table["wrong"][own] = next_states, costs, wrong
        table["worked"][own] = (pairs["discrepancies"] < pairs["tries"]) & ~(bumped & (pairs["flips"] == 0))
        table["bumped"][own] = bumped
        for name in ("state", "action", "predicted", "predicted_cost", "step", "tries"):
            table[name][own] = pairs[name]
        if self._shifts:  # what the model gets right for another robot, it gets wrong for this one
            table["tries"][own] *= wrong | (pairs["robot"] == 0) | ~self._shifts.everywhere[pairs["action"]]
        return bool(news.any())

    def end_trip(self) -> News:
        """Pairs that were tried too long ago count as untried again."""
        table, starts, volatility = self._table, self.evidence.log.trip_starts, self._volatility
        expires = self._things_move and volatility.lifetime <= len(starts)
        self.changes += expires or len(table) != self._fitted_pairs
        if not expires:
            return News.NONE
        ages = len(starts) - np.searchsorted(starts, table["step"])
        confirmations = np.where(table["worked"], 0, np.clip(table["tries"] - 1, 0, 8))
        old = ages >= volatility.lifetime * (1 + CHANGE.confirmed * volatility.persistence) ** confirmations
        old &= (table["tries"] > 0) & (table["cost"] < np.inf)
        rows, self._outcomes = table.edit(table["key"][old]), None
        table["wrong"][rows], table["tries"][rows] = False, 0
        return News.CHEAPER

    @property
    def _things_move(self) -> bool:
        return self._volatility.persistence < 1 and not self._noise and "change" not in self._off

    def job(self) -> Callable[[], _Fitted]:
        model, table, counts = self.evidence.model, self._table, (len(self._table), self._news)
        pairs = table.rows[known := (table["predicted_cost"] < np.inf) & (table["tries"] > 0)]
        own, others = self.evidence.experience.pairs["robot"][known] == 0, self._of_all("shifts")
        moving = self._things_move and self._volatility.lifetime <= len(self.evidence.log.trip_starts)
        guesses, risky = not (self._noise or "dynamics" in self._off), "risk" not in self._off
        kernels = self._kernels

        def fit() -> _Fitted:
            shifts, shifted = fit_shifts(model, pairs[own], others) if guesses else None, pairs.copy()
            if shifts:  # the risk is that of erring otherwise
                each = shifts.everywhere[pairs["action"]] & own
                shifted["predicted"][each] = shifts.guesses(
                    model, pairs["predicted"][each], pairs["action"][each]
                )
            risk = fit_risk(model, shifted, moving, self._step, kernels) if risky else (None, kernels)
            return *risk, shifts, *counts

        return fit

    def adopt(self, fitted: _Fitted) -> News:
        suspected, news, before = self.outcomes.suspects, self._fitted_news, self._shifts
        self._risk, self._kernels, self._shifts, self._fitted_pairs, self._fitted_news = fitted
        self._outcomes = None
        masks = [each.everywhere.tolist() if each else None for each in (before, self._shifts)]
        if masks[0] != masks[1] and not self._noise:
            self._take(np.flatnonzero(self.evidence.experience.pairs["robot"]), None)
        return (
            News.DEARER if self._fitted_news > news and (suspected or self.outcomes.suspects) else News.NONE
        )

    def derived(self) -> dict[str, Any]:
        noise = self._noise and [self._noise.shares, self._noise.tries, self._noise.pooled]
        fits = {
            "risk": self._risk and vars(self._risk),
            "kernels": self._kernels,
            "shifts": self._shifts,
            "noise": noise,
        }
        counts = self._flickers, self._fitted_pairs, self._news, self._fitted_news
        return {"table": self._table.rows, **fits, "volatility": self._volatility, "counts": counts}

    def restore(self, derived: dict[str, Any]) -> None:
        self._table.load_state_dict({"rows": derived["table"]})
        self._risk, self._outcomes = derived["risk"] and RiskMap(**derived["risk"]), None
        self._kernels = Kernels(*derived["kernels"])
        self._shifts = derived["shifts"] and Shifts(*derived["shifts"])
        self._noise = derived["noise"] and noise_of(self.evidence.experience, *derived["noise"])
        self._volatility = Volatility(*derived["volatility"])
        self._flickers, self._fitted_pairs, self._news, self._fitted_news = derived["counts"]
        self._closes_anew()


def _changes_in(log: Log) -> tuple[Volatility, int]:
    """What `observe` would have counted of the logged steps."""
    starts, ends = log.space.keys(log.rows["matched"]).T
    pairs = combine(starts.copy(), log.rows["action"].copy())
    order = np.argsort(pairs, kind="stable")
    stalled, trips = (log.rows["misplaced"] & (starts == ends))[order], log.rows["trip"][order]
    again, same_trip = np.diff(pairs[order]) == 0, trips[1:] == trips[:-1]
    new, known = np.append(True, ~again)[: len(order)], again & ~same_trip & ~stalled[:-1]
    counts = new.sum(), stalled[new].sum(), known.sum(), stalled[1:][known].sum()
    return Volatility(*map(int, counts)), int((again & same_trip & (np.diff(ends[order]) != 0)).sum())
