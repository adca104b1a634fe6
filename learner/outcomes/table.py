"""Keeps the outcome model up to date where states repeat."""

from collections.abc import Callable
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Ints
from raycmax.learner.log import Log
from raycmax.learner.outcomes.change import CHANGE, Volatility
from raycmax.learner.outcomes.falls import lattice_falls
from raycmax.learner.outcomes.fitter import Evidence, Fitter, News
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

    def observe(self, step: Step) -> News:
        experience, table = self.evidence.experience, self._table
        row = experience.row(step.state, step.action)
        pair = experience.pairs.rows[row]
        held = table.rows[table.find(np.array([pair["key"]]))[0]].copy() if pair["tries"] > 1 else None
        if held is None:
            self._volatility = self._volatility.counting(False, step.blocked)
        elif held["step"] > self.evidence.log.trip_starts[-1]:
            self._flickers += bool(pair["run"] == 1)
        elif (pair["run"] == 1) == step.blocked:  # it worked last time
            self._volatility = self._volatility.counting(True, step.blocked)
        noisy, news = bool(self._noise), self._follow(row)
        closes = (self._falls or step.fell or noisy != bool(self._noise)) and self._closes_anew()
        if not (news or closes):
            return News.NONE
        self.changes, self._news = self.changes + 1, self._news + 1
        was_wrong = held is not None and held["wrong"]
        cheaper = closes or was_wrong or self._noise or self._is_a_shortcut(step)
        return News.CHEAPER if cheaper else News.DEARER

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

    def _follow(self, row: int | None) -> bool:
        """Conclude anew from this row of the experience, or from all. Returns whether that is news."""
        experience, earlier, self._outcomes = self.evidence.experience, self._noise, None
        if len(self._table) > len(experience.pairs):  # the experience has made room
            self._table.keep(np.zeros(0, np.int64))
            self._take(np.arange(len(experience.pairs)), None)
        only_noise, self._noise = None, None
        in_question = row is None or earlier or experience.pairs["flips"][row]
        if in_question and "noise" not in self._off and is_noisy(experience, self._flickers):
            self._noise, only_noise = fit_noise(experience, self.evidence.noise_shares)
            self.evidence.noise_shares = self._noise.shares
        everywhere = row is None or self._noise or earlier
        rows = np.arange(len(experience.pairs)) if everywhere else np.array([row])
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
        pairs = table.rows[(table["predicted_cost"] < np.inf) & (table["tries"] > 0)]
        moving = self._things_move and self._volatility.lifetime <= len(self.evidence.log.trip_starts)
        guesses, risky = not (self._noise or "dynamics" in self._off), "risk" not in self._off
        kernels = self._kernels

        def fit() -> _Fitted:
            shifts, shifted = fit_shifts(model, pairs) if guesses else None, pairs.copy()
            if shifts:  # the risk is that of erring otherwise
                each = shifts.everywhere[pairs["action"]]
                shifted["predicted"][each] = shifts.guesses(
                    model, pairs["predicted"][each], pairs["action"][each]
                )
            risk = fit_risk(model, shifted, moving, self._step, kernels) if risky else (None, kernels)
            return *risk, shifts, *counts

        return fit

    def adopt(self, fitted: _Fitted) -> News:
        suspected, news = self.outcomes.suspects, self._fitted_news
        self._risk, self._kernels, self._shifts, self._fitted_pairs, self._fitted_news = fitted
        self._outcomes = None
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
    stalled, trips = (log.rows["misplaced"] & (starts == ends))[order], log.rows[["robot", "trip"]][order]
    again, same_trip = np.diff(pairs[order]) == 0, trips[1:] == trips[:-1]
    new, known = np.append(True, ~again)[: len(order)], again & ~same_trip & ~stalled[:-1]
    counts = new.sum(), stalled[new].sum(), known.sum(), stalled[1:][known].sum()
    return Volatility(*map(int, counts)), int((again & same_trip & (np.diff(ends[order]) != 0)).sum())
