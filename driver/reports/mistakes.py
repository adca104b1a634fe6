"""Where the model was wrong, counted by state and action."""

import math
from collections import Counter
from dataclasses import dataclass, field

from raycmax.driver.records import Point, StepRecord

Key = tuple[float, ...]
KINDS = (
    *("forbidden move", "stalled", "blocked", "collided"),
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

    def add(self, record: StepRecord) -> str | None:
        """By the model's own states, so that a noisy pose does not make a row of every visit.

        Returns which of the `KINDS` of mistake the step was, if any.
        """
        state, next_state = record.matched or (record.state, record.next_state)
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


def is_collision(record: StepRecord) -> bool:
    return bool(record.collision) and not record.collision_inferred


def is_stall(record: StepRecord) -> bool:
    """A move fell far short, and the world said nothing of a contact."""
    return _stayed(record) if record.collision is None else record.collision_inferred


def _stayed(record: StepRecord) -> bool:
    """A pose may be matched to the state that it has really left."""
    made, meant = (math.dist(record.state, end) for end in (record.next_state, record.predicted))
    return record.blocked and made < meant / 2


def _kind(record: StepRecord, arrived: bool) -> str:
    if record.predicted_cost is None:
        return "forbidden move"
    if is_collision(record) and not record.terminated:
        return "blocked" if _stayed(record) else "collided"
    if is_stall(record) or _stayed(record):
        return "stalled"
    if not arrived:
        return "ended elsewhere" if record.terminated else "went elsewhere"
    return "ended there" if record.terminated and record.cost == record.predicted_cost else "other cost"
