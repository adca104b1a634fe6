"""Try a model on states around a user's own, and say what is wrong with it.

N is the number of states in the sample, and the other letters are those of `Model`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError, ModelError
from raycmax.planner.model.calibration import calibrate, snapped
from raycmax.planner.model.checked_model import (
    are_integer_goals,
    as_points,
    returned,
    successors_of,
    tests_validity,
)
from raycmax.planner.model.compiled_form import AT_GOAL, has_compiled_form
from raycmax.planner.model.space import Space

ROUNDING = 1e-5
"""Relative errors that float32, or a matrix product of another size, can explain."""
_LAYER = 8
"""States taken from each layer of successors: few, so that the sample goes deep."""
ALONE = 12
"""States that are also asked for one by one."""
_OF_STATES = ("achieved_goal", "snap", "workspace", "is_valid")
"""Optional methods that get no goals."""


@dataclass(frozen=True)
class Sample:
    states: Array
    """(N, D)"""
    goals: Array
    """(N, G)"""

    def __getitem__(self, rows: Any) -> "Sample":
        return Sample(self.states[rows], self.goals[rows])

    def __len__(self) -> int:
        return len(self.states)

    def place(self, row: int) -> str:
        return f"state {self.states[row].tolist()} with goal {self.goals[row].tolist()}"


class ModelChecker:
    """`faults` gets one message for each kind of fault, with its first example."""

    mover = "successors"
    """The method that gives next states and costs."""

    def __init__(self, model: Any, states: Array, goals: Array, size: int) -> None:
        self.model = model
        self.faults: dict[str, str] = {}
        self.sample = Sample(states, goals)
        self.actions: int | None = None
        self._answers: dict[str, Floats] = {}
        with self.noting("snap"):
            self.sample = Sample(snapped(model, states), goals)
        with self.noting(self.mover):
            self._settle_types()
            self._explore(size)
        for method in (self.mover, "heuristic", "is_goal", "features", *_OF_STATES):
            if tests_validity(model, states[0]) if method == "is_valid" else hasattr(model, method):
                with self.noting(method):
                    self._check_repeatable(method)
        for needed, check in (
            ([self.mover], self._check_edges),
            (["heuristic", "is_goal"], self._check_heuristic),
            (["heuristic", "is_goal", self.mover], self._check_consistency),
            (["heuristic", "is_goal"], self._check_goal_members),
            ([self.mover], self._check_space),
            (["heuristic", "is_goal", self.mover], self._check_compiled),
        ):
            if all(method in self._answers for method in needed):
                with self.noting(check.__name__):
                    check()

    @contextmanager
    def noting(self, kind: str) -> Iterator[None]:
        """A `ModelError` ends one check, and the others go on."""
        try:
            yield
        except ModelError as error:
            if str(error) not in self.faults.values():
                self.faults.setdefault(kind, str(error))

    def compare_with(self, twin: Any, what: str, fix: str) -> None:
        """Note where another instance of the model answers differently."""
        for method, answers in self._answers.items():
            if f"{method} repeats" not in self.faults:
                self._note(
                    what,
                    differ(self._ask(method, self.sample, twin), answers, 0),
                    lambda row, method=method: (
                        f"{what} gives another result from {method} for {self.sample.place(row)}; {fix}"
                    ),
                )

    def _note(self, kind: str, wrong: Array | np.bool_, message: Callable[..., str]) -> None:
        """`message` gets the indices of the first entry that is `wrong`."""
        if wrong.any():
            self.faults.setdefault(kind, message(*np.argwhere(wrong)[0]))

    def _call(self, method: str, arguments: Sequence[Array], read: Callable[..., Any]) -> Any:
        """`read(*arguments)` calls the method. It gets copies, which are compared afterwards."""
        copies = [argument.copy() for argument in arguments]
        batch = f"a batch that begins with state {arguments[0][0].tolist()}"
        try:
            result = read(*copies)
        except Exception as error:
            if isinstance(error, ModelError):
                raise ModelError(f"{error} (for {batch})") from error
            raise ModelError(
                f"model.{method} raised {type(error).__name__}: {error} (for {batch}); it must take a whole "
                f"batch, here {arguments[0].shape} of {arguments[0].dtype}, of any states that can be reached"
            ) from error
        names = "states", "controls" if method == self.mover else "goals"
        for name, given, copy in zip(names, arguments, copies, strict=False):
            self._note(
                f"{method} changes",
                given != copy if given.shape == copy.shape else np.ones(given.shape, bool),
                lambda row, _, name=name, given=given: (
                    f"model.{method} changes its input {name} in place, for example {given[row].tolist()}; "
                    "work on a copy"
                ),
            )
        return result

    def _move(self, action: int) -> str:
        return f"action {action}"

    def _successors(self, states: Array, model: Any = None) -> tuple[Floats, Floats, bool]:
        model = self.model if model is None else model
        result: tuple[Floats, Floats, bool] = self._call(
            "successors", [states], lambda batch: successors_of(model, batch, self.actions or "A")
        )
        self.actions = result[1].shape[1]
        if not self.actions:
            raise ModelError("model.successors gave no actions; costs must have shape (B, A) with A above 0")
        return result

    def _ask(self, method: str, sample: Sample, model: Any = None) -> Floats:
        """(N, ...) a method's result. That of `successors` is (N, A, D + 1), with the cost last."""
        model = self.model if model is None else model
        if method == self.mover:
            next_states, costs, _ = self._successors(sample.states, model)
            next_states[costs == np.inf] = 0  # anything may stand there
            return np.concatenate([next_states, costs[..., None]], axis=2)
        shapes: dict[str, tuple[int | str, ...]] = {
            "features": (len(sample), "F"),
            "achieved_goal": sample.goals.shape,
            "snap": sample.states.shape,
            "workspace": (len(sample), "W"),
        }
        arguments = [sample.states] if method in _OF_STATES else [sample.states, sample.goals]
        shape, function = shapes.get(method, (len(sample),)), getattr(model, method)
        answers: Floats = self._call(
            method, arguments, lambda *batch: returned(function(*batch), method, shape)
        )
        if not answers.size:
            raise ModelError(f"model.{method} has shape {answers.shape}; give it one column or more")
        return answers

    def _settle_types(self) -> None:
        """Hand the model the number types that an agent would."""
        states, goals = self.sample.states, self.sample.goals
        integer = states.dtype.kind in "biu" and self._successors(states.astype(np.int64))[2]
        integer_goals = are_integer_goals(goals, integer, states.shape[1])
        self.sample = Sample(
            states.astype(np.int64 if integer else np.float64),
            goals.astype(np.int64 if integer_goals else np.float64),
        )

    def _explore(self, size: int) -> None:
        """Add successors in layers: half of each by the lowest heuristic, to meet a goal, and half by lot."""
        rng, layer, size = np.random.default_rng(0), self.sample, len(self.sample) + size
        seen = {
            state.tobytes() + goal.tobytes() for state, goal in zip(layer.states, layer.goals, strict=True)
        }
        while len(layer) and len(self.sample) < size:
            reached, _ = self._children(layer, self._ask(self.mover, layer))
            keys = [s.tobytes() + g.tobytes() for s, g in zip(reached.states, reached.goals, strict=True)]
            rows = rng.permutation([*{key: row for row, key in enumerate(keys) if key not in seen}.values()])
            if not len(rows):
                return
            with suppress(ModelError):  # it is reported when its turn comes
                nearest = rows[np.argsort(self._ask("heuristic", reached[rows]))[: _LAYER // 2]]
                rows = np.concatenate([nearest, rows[~np.isin(rows, nearest)]])
            layer = reached[rows[:_LAYER]]
            seen.update(keys[row] for row in rows[:_LAYER])
            self.sample = Sample(
                np.concatenate([self.sample.states, layer.states]),
                np.concatenate([self.sample.goals, layer.goals]),
            )
            with suppress(ModelError):  # a search never goes on from a goal
                layer = layer[self._ask("is_goal", layer) != 1]

    @staticmethod
    def _children(sample: Sample, edges: Floats) -> tuple[Sample, Bools]:
        """The usable next states, each with its parent's goal, and which edges (N, A) they are."""
        usable = np.asarray(np.isfinite(edges).all(axis=2))
        states = edges[usable][:, :-1].astype(sample.states.dtype)
        return Sample(states, sample.goals[np.nonzero(usable)[0]]), usable

    def _check_repeatable(self, method: str) -> None:
        sample = self.sample
        answers = self._answers[method] = self._ask(method, sample)
        if method in ("features", *_OF_STATES):
            self._note(
                f"{method} NaN",
                ~np.isfinite(answers),
                lambda row, *_: (
                    f"model.{method} gave NaN or infinity for {sample.place(row)}; keep it finite"
                ),
            )
        self._ask(method, sample[:1])  # so that the same batch follows another history
        self._note(
            f"{method} repeats",
            differ(self._ask(method, sample), answers, 0),
            lambda row: (
                f"model.{method} is not deterministic: a second call gave another result for "
                f"{sample.place(row)}; take out the noise, and restore all of a simulator's state each time"
            ),
        )
        if f"{method} repeats" in self.faults:
            return
        unlike = self._unlike_alone(method, sample, answers)
        self._note(
            f"{method} rows",
            unlike | differ(self._ask(method, sample[::-1])[::-1], answers, ROUNDING),
            lambda row: (
                f"the rows of model.{method} depend on each other: the result for {sample.place(row)} "
                "changes with the rest of its batch; look for a sum, norm or any() without axis=1, or for "
                "state that is kept from row to row"
            ),
        )

    def _unlike_alone(self, method: str, sample: Sample, answers: Floats) -> Array:
        """(N,) whether a row has been seen to get another answer in a batch of its own."""
        unlike = np.zeros(len(sample), bool)
        for row in np.unique(np.linspace(0, len(sample) - 1, ALONE).astype(int)):
            unlike[row] = differ(self._ask(method, sample[[row]]), answers[[row]], ROUNDING)[0]
        return unlike

    def _check_edges(self) -> None:
        edges = self._answers[self.mover]
        costs, at_goal = edges[..., -1], self._answers.get("is_goal", np.zeros(len(edges))) != 0
        positive = "costs must be positive, or inf for a forbidden move"
        for name, wrong, fix in (
            ("a NaN cost", np.isnan(costs), positive),
            ("a negative cost", costs < 0, f"{positive}; if it is a reward, negate it"),
            ("a cost of 0", (costs == 0) & ~at_goal[:, None], f"off the goal, {positive}"),
            (
                "a next state with NaN or infinity",
                ~np.isfinite(edges[..., :-1]).all(axis=2),
                "give a move that cannot be made the cost inf",
            ),
        ):
            self._note(
                name,
                wrong,
                lambda row, action, name=name, fix=fix: (
                    f"model.{self.mover} gave {name} for {self._move(action)} in state "
                    f"{self.sample.states[row].tolist()}; {fix}"
                ),
            )
        if self.sample.states.dtype.kind == "i":
            self._note(
                "fractions",
                np.nan_to_num(edges[..., :-1]) % 1 != 0,
                lambda row, action, _: (
                    f"model.successors gave integer states at first, but fractions for action {action} in "
                    f"state {self.sample.states[row].tolist()}; always use floats"
                ),
            )

    def _check_heuristic(self, sample: Sample | None = None) -> Floats:
        """Returns it (N,)."""
        rows = self.sample if sample is None else sample
        heuristic, at_goal = self._ask("heuristic", rows), self._ask("is_goal", rows)
        self._note(
            "is_goal values",
            ~np.isin(at_goal, (0, 1)),
            lambda row: f"model.is_goal gave {at_goal[row]} for {rows.place(row)}; return True or False",
        )
        for name, wrong, fix in (
            ("NaN", np.isnan(heuristic), "return a number, or inf where the goal is out of reach"),
            ("negative", heuristic < 0, "it estimates a cost, so clip it at 0"),
            (
                "not 0 at the goal",
                (at_goal == 1) & self._excess_at_goal(heuristic),
                "measure to the edge of the goal region, by subtracting its radius and clipping at 0",
            ),
        ):
            self._note(
                f"heuristic {name}",
                wrong,
                lambda row, name=name, fix=fix: (
                    f"model.heuristic is {name}: it gave {heuristic[row]:g} for {rows.place(row)}; {fix}"
                ),
            )
        return heuristic

    def _excess_at_goal(self, heuristic: Floats) -> Array:
        """(N,) -> (N,) whether it would be too much for a goal."""
        known = self._answers["heuristic"]
        return np.asarray(heuristic > ROUNDING * known[np.isfinite(known)].max(initial=0))

    def _check_consistency(self) -> None:
        edges = self._answers[self.mover]
        children, usable = self._children(self.sample, edges)
        if not len(children) or {"successors repeats", "heuristic repeats"} & self.faults.keys():
            return
        rows, actions = np.nonzero(usable)
        before, after, costs = (
            self._check_heuristic()[rows],
            self._check_heuristic(children),
            edges[usable, -1],
        )
        self._note(
            "inconsistent",
            (costs > 0) & (after >= 0) & (before > (costs + after) * (1 + ROUNDING)),
            lambda edge: (
                f"model.heuristic is inconsistent: from {self.sample.place(int(rows[edge]))}, action "
                f"{actions[edge]} costs {costs[edge]:g} but takes it from {before[edge]:g} to "
                f"{after[edge]:g}; scale it down until no move lowers it by more than the move's cost"
            ),
        )

    def _check_goal_members(self) -> None:
        """Make goals of the sample's own states, since it may not have met the user's."""
        states, goals = self.sample.states, self.sample.goals
        if "achieved_goal" in self._answers and "achieved_goal NaN" not in self.faults:
            achieved = self._answers["achieved_goal"]
            own = Sample(states, achieved if (achieved % 1).any() else achieved.astype(goals.dtype))
            self._check_heuristic(own)
            missed = self._ask("is_goal", own) == 0
            # Some states may satisfy no goal at all, such as those in which the robot is still moving.
            if missed.all() and self._answers["is_goal"].any():
                self.faults["achieved_goal misses"] = (
                    f"model.is_goal refuses what achieved_goal gave: {own.place(0)}; achieved_goal must "
                    "return a goal that the state satisfies"
                )
        elif goals.shape[1] <= states.shape[1]:
            with suppress(ModelError):  # only a guess at what a goal is
                self._check_heuristic(Sample(states, states[:, : goals.shape[1]].astype(goals.dtype)))
        if (goal := getattr(self.model, "goal", None)) is not None and not callable(goal):
            try:
                as_points(goal, "model.goal", 1, goals.shape[1])
            except InputError as error:
                raise ModelError(f"{error}; runs take it for the goal, so correct or rename it") from None

    def _check_space(self) -> None:
        if self.faults.keys() & {"a NaN cost", "a negative cost", "a next state with NaN or infinity"}:
            return
        if self.faults.keys() & {"snap", "snap NaN", self.mover}:
            return
        sample, space = self.sample, calibrate(self.model, self.sample.states[0])
        if "snap" in self._answers:
            once = self._answers["snap"]
            twice = self._ask("snap", Sample(once.astype(sample.states.dtype), sample.goals))
            self._note(
                "snap moves on",
                ~space.close(once, twice) & differ(once, twice, ROUNDING),
                lambda row: (
                    f"model.snap moves its own result {once[row].tolist()} on to {twice[row].tolist()}; "
                    "it must leave a valid state where it is"
                ),
            )
        self._check_cells(space)

    def _check_cells(self, space: Space) -> None:
        sample = self.sample
        children, usable = self._children(sample, self._answers[self.mover])
        starts, ends = sample.states[np.nonzero(usable)[0]] * 1.0, children.states * 1.0
        moving = np.flatnonzero(space.difference(starts, ends).any(axis=1))
        # Rounding puts the two ends of a short move in one cell only now and then, so compare lengths.
        for name, slack, effect in (
            ("resolution", space.resolution * (1 - ROUNDING), "a search cannot leave its cell"),
            ("tolerance", space.tolerance * (1 + ROUNDING), "a blocked move looks like one that worked"),
        ):
            if len(moving) and (np.abs(space.difference(starts, ends)) < slack).all():
                self.faults[name] = (
                    f"model.{name} {getattr(space, name).tolist()} exceeds every move, such as "
                    f"{starts[moving[0]].tolist()} to {ends[moving[0]].tolist()}, so {effect}; "
                    "make it smaller"
                )
                return

    def _check_compiled(self) -> None:
        if not has_compiled_form(self.model):
            return
        sample, edges = self.sample, self._answers[self.mover]
        found, estimates = self._call("compiled", [sample.states, sample.goals], self._run_compiled)
        expected = np.where(self._answers["is_goal"] == 1, AT_GOAL, self._answers["heuristic"])
        self._note(
            "compiled",
            differ(found, edges, ROUNDING) | differ(estimates, expected, ROUNDING),
            lambda row: (
                f"model.compiled() disagrees with the model's methods for {sample.place(row)}; "
                "build both from the same functions"
            ),
        )

    def _run_compiled(self, states: Array, goals: Array) -> tuple[Floats, Floats]:
        form, edges = self.model.compiled(), self._answers[self.mover].copy()
        estimates = np.where(self._answers["is_goal"] == 1, AT_GOAL, self._answers["heuristic"])
        for row, number in enumerate(form.numbers_of(states.astype(np.float64))):
            if number < 0:  # such a state is searched in lockstep
                continue
            aim, kind = form.aim(goals[row].astype(np.float64)), form.kinds[number]
            reached = np.zeros((len(form.costs[kind]), states.shape[1]))
            estimates[row] = form.describe(number, aim, reached.copy(), 0)
            for action in np.flatnonzero(form.costs[kind] < np.inf):
                form.describe(number + form.offsets[kind, action], aim, reached, action)
            edges[row, :, :-1], edges[row, :, -1] = reached, form.costs[kind]
        return edges, estimates


def differ(first: Floats, second: Floats, rounding: float) -> Bools:
    """(N, ...), (N, ...) -> (N,), allowing for rounding relative to the largest number in a row."""
    if first.shape != second.shape:
        return np.ones(len(second), bool)
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    slack = rounding * np.where(np.isfinite(second), np.abs(second), 0).max(axis=1, keepdims=True, initial=0)
    return np.asarray(~np.isclose(first, second, 0, slack, equal_nan=True).all(axis=1))
