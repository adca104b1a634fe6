"""Where the model was wrong, counted by state and action."""

from collections import Counter
from dataclasses import dataclass, field

from raycmax.driver.records import Point, StepRecord

Key = tuple[float, ...]
KINDS = (
    *("forbidden move", "blocked", "collided"),
    *("ended elsewhere", "went elsewhere", "ended there", "other cost"),
)
_DECIMALS = 9  # states reached by different sums differ in their last bits


@dataclass
class Mistake:
    """A state and an action on which the model was wrong at least once."""

    state: Key
    action: int | Key
    """An index, or a continuous control."""
    predicted: Key
    predicted_cost: float | None
    first_repetition: int
    last_repetition: int
    first_step: int
    tried: int = 0
    costs: dict[tuple[Key, str], list[float]] = field(default_factory=dict)
    """Those of the wrong steps, by where they ended and by the kind of mistake."""

    @property
    def count(self) -> int:
        return sum(map(len, self.costs.values()))

    def commonest(self) -> tuple[Key, str, list[float]]:
        """The next state, the kind and the costs of the wrong outcome that was seen most."""
        (state, kind), costs = max(self.costs.items(), key=lambda outcome: len(outcome[1]))
        return state, kind, costs


class MistakeCounter:
    def __init__(self) -> None:
        self._tried: Counter[tuple[Key, int | Key]] = Counter()
        self._steps = 0
        self._found: dict[tuple[Key, int | Key], Mistake] = {}

    def add(self, record: StepRecord, state: Point, next_state: Point) -> str | None:
        """The two states are the model's own, so that a noisy pose does not make a row of every visit.

        Returns which of the `KINDS` of mistake the step was, if any.
        """
        pair = (_key(state), _key(record.action) if isinstance(record.action, list) else record.action)
        self._tried[pair] += 1
        self._steps += 1
        if not record.discrepancy:
            return None
        predicted, observed, now = _key(record.predicted), _key(next_state), record.repetition
        mistake = self._found.setdefault(
            pair, Mistake(*pair, predicted, record.predicted_cost, now, now, self._steps - 1)
        )
        mistake.last_repetition = now
        kind = _kind(record, observed == predicted)
        mistake.costs.setdefault((observed, kind), []).append(record.cost)
        return kind

    def mistakes(self) -> list[Mistake]:
        """The most frequent first, and among equals the earliest."""
        for pair, mistake in self._found.items():
            mistake.tried = self._tried[pair]
        return sorted(self._found.values(), key=lambda mistake: -mistake.count)


def _key(point: Point) -> Key:
    return tuple(round(number, _DECIMALS) + 0.0 for number in point)  # adding 0 turns −0 into 0


def _kind(record: StepRecord, arrived: bool) -> str:
    if record.predicted_cost is None:
        return "forbidden move"
    if record.blocked:
        return "blocked"
    if record.collision and not record.terminated:
        return "collided"
    if not arrived:
        return "ended elsewhere" if record.terminated else "went elsewhere"
    return "ended there" if record.terminated and record.cost == record.predicted_cost else "other cost"
