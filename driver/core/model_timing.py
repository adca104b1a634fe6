"""How long the model takes, and the few coarse decisions that follow from it."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import median

_COSTLY_STATE, _COSTLY_CALL = 150e-6, 2e-3
"""Seconds. Below both, a cache and the way to a worker would cost more than they save."""
_LARGEST_BATCH = 256
_SUSPICIOUS_CALLS = 8
"""So many costly calls in a row have a cheap model timed again: it may have answered from a cache."""
_RECENT_CALLS = 15


@dataclass(frozen=True)
class ModelCost:
    """A call takes `per_call` seconds, plus `per_state` for each state."""

    per_call: float
    per_state: float

    @property
    def batch(self) -> int:
        """As the setting `model_batch`: the fewest states that make the call's own cost a small part."""
        if self.per_state < _COSTLY_STATE and self.per_call < _COSTLY_CALL:
            return 0
        states = 2 * self.per_call / max(self.per_state, 1e-9)
        return min(_LARGEST_BATCH, 1 << math.ceil(math.log2(max(states, 1))))


class ModelTiming:
    def __init__(self) -> None:
        self._calls: deque[tuple[int, float]] = deque(maxlen=_RECENT_CALLS)
        """The states and the seconds of each."""
        self._costly_in_a_row = 0

    def note(self, states: int, seconds: float) -> None:
        self._calls.append((states, seconds))
        if states > 2:
            self._costly_in_a_row = self._costly_in_a_row + 1 if seconds >= _COSTLY_STATE * states else 0

    @property
    def looks_costly(self) -> bool:
        return self._costly_in_a_row >= _SUSPICIOUS_CALLS

    @property
    def state_seconds(self) -> float:
        """What a state has lately taken."""
        return max(1e-6, median(seconds / states for states, seconds in self._calls) if self._calls else 0.0)

    def cost(self, single: float) -> ModelCost:
        """Given the time for one state. The quickest call counts, since others may have been held up."""
        calls = [call for call in self._calls if call[0] > 2][-_SUSPICIOUS_CALLS:]
        states, seconds = min(calls or self._calls, key=lambda call: call[1] / call[0])
        self._costly_in_a_row = 0
        if states == 1 or single <= seconds / states:
            return ModelCost(0.0, seconds / states)
        per_state = max(0.0, seconds - single) / (states - 1)
        return ModelCost(min(single, seconds) - per_state, per_state)
