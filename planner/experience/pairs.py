"""What really happened, pair by pair. It holds for every goal."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.experience.step import Step
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.keys import combine
from raycmax.planner.model.space import Space


class _Constants(NamedTuple):
    outcomes: int = 6
    """Kept for each pair. A further one replaces the rarest."""
    kept_weight: float = 0.99
    """What each new try of a pair leaves of the weight of its earlier ones."""
    cost_memory: int = 10
    """An outcome's cost is the mean of about this many tries."""
    too_unlikely: float = 1e-3
    """A run of one outcome means that the world changed if noise would give it less often than this, among
    all the runs so far: a long noisy life holds some very long ones."""


PAIRS = _Constants()


@dataclass(frozen=True)
class Discrepancy:
    """A pair on which the model was wrong, with its latest outcome that was not the model's."""

    state: Array
    action: int | Floats
    """An index, or a continuous control (U,)."""
    predicted: Array
    observed: Array
    predicted_cost: float
    observed_cost: float
    count: int
    """How many of the `tries` went wrong."""
    tries: int


class Experience:
    """The log's totals, which outlast its steps. Only the learner writes to it.

    `pairs` has a row for each tried pair, with its outcomes weighted by recent frequency. Its columns are
    part of the checkpoint format.
    """

    def __init__(self, space: Space, radius: float, most_pairs: int) -> None:
        self.space, self.radius, self.most_pairs = space, radius, most_pairs
        axes = (space.axes,)
        self.pairs = KeyedRows(
            [
                ("state", "f8", axes),
                ("action", "i8"),
                ("predicted", "f8", axes),
                ("predicted_cost", "f8"),
                ("observed", "f8", axes),  # the latest discrepancy
                ("observed_cost", "f8"),
                ("tries", "i8"),
                ("discrepancies", "i8"),
                ("misplaced", "?"),
                ("cost_measured", "?"),
                ("step", "i8"),  # when it was last tried
                ("robot", "i8"),  # whose tries the outcomes are
                ("latest", "i8"),  # the index of the last outcome
                ("run", "i8"),  # how many times in a row that came up
                ("flips", "i8"),
                ("weights", "f8", (PAIRS.outcomes,)),
                ("next_states", "f8", (PAIRS.outcomes, space.axes)),
                ("next_keys", "i8", (PAIRS.outcomes,)),
                ("costs", "f8", (PAIRS.outcomes,)),
                ("falls", "?", (PAIRS.outcomes,)),
                ("bumps", "?", (PAIRS.outcomes,)),
                ("resembles", "?", (PAIRS.outcomes, space.actions + 1)),
            ]
        )
        self.incorrect = IncorrectPairs.empty(space, radius)
        self.surprising = KeyedRows([])
        """The keys of the states that have shown a discrepancy."""
        self.misplaced = KeyedRows([])
        """The keys of the incorrect pairs."""
        self.steps = 0
        self.repeats = 0.0
        self.contradictions = 0.0

    @property
    def noise(self) -> float:
        """The chance that a pair, tried again, does something else than last time."""
        return (self.contradictions + 0.1) / (self.repeats + 10)

    def parts(self) -> dict[str, Any]:
        """What every snapshot holds of it."""
        return {"incorrect": self.incorrect, "surprising": self.surprising, "misplaced": self.misplaced}

    def keys(self, states: Floats, actions: Ints) -> Ints:
        return combine(self.space.keys(states), actions)

    def row(self, state: Floats, action: int) -> int:
        return int(self.pairs.find(self.keys(state[None], np.array([action])))[0])

    def outcomes(self, state: Floats, action: int) -> Floats:
        """(N, D) the next states that this pair is known for."""
        row = self.row(state, action)
        if row < 0:
            return np.empty((0, self.space.axes))
        return np.asarray(self.pairs["next_states"][row][self.pairs["weights"][row] > 0])

    def record(self, step: Step, number: int) -> None:
        """Count the step that has this number in the log."""
        if len(self.pairs) >= self.most_pairs:
            self._make_room()
        action = np.array([step.action])
        row = self.pairs.edit(self.keys(step.state[None], action))[0]
        pair = self.pairs.rows[row]
        self.steps = number
        if step.robot and not pair["robot"] and pair["tries"] and self._knows_better(pair, step):
            return
        pair["step"] = number
        pair["state"], pair["action"] = step.state, step.action
        pair["predicted"], pair["predicted_cost"] = step.predicted, step.predicted_cost
        self._count_outcome(pair, step)
        pair["tries"] += 1
        pair["cost_measured"] |= step.cost_measured
        if step.discrepancy or step.bumped_on_the_way:
            self.surprising.edit(self.space.keys(step.state[None]))
        if step.discrepancy:
            pair["discrepancies"] += 1
            pair["observed"], pair["observed_cost"] = step.next_state, step.cost
        if step.misplaced and not pair["misplaced"] and step.predicted_cost < np.inf:
            pair["misplaced"] = True
            self.misplaced.edit(np.array([pair["key"]]))
            self.incorrect = self.incorrect.added(step.state[None], action)

    @staticmethod
    def _knows_better(pair: Any, heard: Step) -> bool:
        """Whether its own tries stand: they are mixed by its noise, or agree that the model is right."""
        right = pair["resembles"][pair["latest"], heard.action] and not pair["bumps"][pair["latest"]]
        mixed = np.count_nonzero(pair["weights"]) > 1 and pair["flips"] > 1
        return bool(mixed or (right and not (heard.discrepancy or heard.bumped_on_the_way)))

    def _count_outcome(self, pair: Any, step: Step) -> None:
        # Two robots may differ, which is neither noise nor a change of the world.
        if not (again := pair["tries"] > 0 and not (step.robot or pair["robot"])):
            pair["weights"], pair["run"], pair["flips"], pair["robot"] = 0, 0, 0, step.robot
        next_state = step.next_state if step.misplaced else step.predicted
        key, weights = self.space.key(next_state), pair["weights"]
        same = (weights > 0) & (pair["next_keys"] == key) & (pair["falls"] == step.fell)
        same &= (pair["resembles"] == step.resembles).all(axis=1) & (pair["bumps"] == step.bumped_on_the_way)
        slot = int(same.argmax() if same.any() else weights.argmin())
        if not same.any():
            weights[slot] = 0
            pair["next_states"][slot], pair["next_keys"][slot] = next_state, key
            pair["falls"][slot], pair["resembles"][slot] = step.fell, step.resembles
            pair["bumps"][slot] = step.bumped_on_the_way
        flipped = again and slot != pair["latest"]
        pair["run"] = 1 if flipped else pair["run"] + 1
        pair["flips"] += flipped
        pair["latest"] = slot
        weights *= PAIRS.kept_weight
        weights[slot] += 1
        pair["costs"][slot] += (step.cost - pair["costs"][slot]) / min(weights[slot], PAIRS.cost_memory)

        run, total = int(pair["run"]), weights.sum()
        if total > weights[slot] and run > 1:
            earlier_share = max(0.0, weights[slot] - run) / max(1.0, total - run)
            own_noise = (pair["flips"] - 1) / pair["tries"]
            if max(earlier_share, own_noise, self.noise) ** run < PAIRS.too_unlikely / max(
                1, self.contradictions
            ):
                weights[np.arange(PAIRS.outcomes) != slot] = 0
        if again:
            self.repeats += 1
            self.contradictions += float(flipped)

    def discrepancies(self) -> list[Discrepancy]:
        native = self.space.native
        return [
            Discrepancy(
                state=native(pair["state"]),
                action=int(pair["action"]),
                predicted=native(pair["predicted"]),
                observed=native(pair["observed"]),
                predicted_cost=float(pair["predicted_cost"]),
                observed_cost=float(pair["observed_cost"]),
                count=int(pair["discrepancies"]),
                tries=int(pair["tries"]),
            )
            for pair in self.pairs.rows[self.pairs["discrepancies"] > 0]
        ]

    def keep(self, wanted: Bools) -> None:
        self.pairs.keep(wanted)
        self._index_incorrect()

    def _make_room(self) -> None:
        """Drop a quarter: those on which the model was right first, the oldest first, and no harmful one."""
        pairs, count = self.pairs, self.most_pairs // 4
        stalls = pairs["resembles"][..., -1] & pairs["misplaced"][:, None]
        harmful = ((pairs["falls"] | pairs["bumps"] | stalls) & (pairs["weights"] > 0)).any(axis=1)
        if np.count_nonzero(~harmful) >= count:
            wanted = np.ones(len(pairs), bool)
            wanted[np.lexsort((pairs["step"], pairs["discrepancies"] > 0, harmful))[:count]] = False
            self.keep(wanted)

    def _index_incorrect(self) -> None:
        self.surprising = KeyedRows([])
        surprised = (self.pairs["discrepancies"] > 0) | self.pairs["bumps"].any(axis=1)
        self.surprising.edit(self.space.keys(self.pairs["state"][surprised]))
        misplaced, self.misplaced = self.pairs.rows[self.pairs["misplaced"]], KeyedRows([])
        self.misplaced.edit(misplaced["key"].copy())
        self.incorrect = IncorrectPairs.empty(self.space, self.radius).added(
            misplaced["state"], misplaced["action"]
        )

    def restore(self, steps: int, rows: Array, repeats: float, contradictions: float) -> None:
        self.pairs.load_state_dict({"rows": rows})
        self.steps, self.repeats, self.contradictions = steps, repeats, contradictions
        self._index_incorrect()
