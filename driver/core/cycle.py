"""How a control cycle's `deadline_ms` is shared out between `sense`, `act` and `observe`."""

import time
from collections import deque
from typing import NamedTuple


class _Constants(NamedTuple):
    ends: tuple[float, float, float] = (0.3, 0.65, 0.75)
    """In deadlines, of fitting, searching and learning. The rest is for last steps and hiccups."""
    least_searching: float = 0.2
    """However long `observe` has taken."""
    piece: float = 0.3
    """How long work in slices goes on between pauses. Much less pays only for a round's overhead."""
    recent: int = 50
    """The cycles whose slowest `observe` is allowed for."""
    longest_fetch: float = 0.5
    """Seconds for which workers fetch ahead while the robot moves. The next search may wait for them."""


CYCLE = _Constants()


class Cycle:
    """Its times are `time.perf_counter` readings."""

    def __init__(self, deadline_ms: float) -> None:
        self.seconds = deadline_ms / 1000
        self.piece_seconds = CYCLE.piece * self.seconds
        self._began = self._observing = time.perf_counter()
        self._acting = 0.0
        """What `act` has taken of the present cycle."""
        self._sensings: deque[tuple[float, float]] = deque(maxlen=CYCLE.recent)
        """When each `sense` that is yet to be charged began and ended."""
        self._recording: deque[float] = deque([0.0], CYCLE.recent)
        """What `observe` has lately needed before it could learn."""

    def sensed(self, began: float) -> None:
        self._sensings.append((began, time.perf_counter()))

    def _sensing(self, now: float) -> float:
        """Seconds. Those of a robot that has been standing, with its lidar on, belong to no cycle."""
        seconds = sum(end - start for start, end in self._sensings if end > now - self.seconds)
        self._sensings.clear()
        return seconds

    def begin_act(self) -> None:
        now = time.perf_counter()
        self._began = now - self._sensing(now)

    def end_act(self) -> None:
        self._acting = time.perf_counter() - self._began

    def begin_observe(self) -> None:
        self._observing = time.perf_counter()
        self._began, self._acting = self._observing - self._acting - self._sensing(self._observing), 0.0

    def recorded(self) -> None:
        self._recording.append(time.perf_counter() - self._observing)

    def _until(self, share: float) -> float:
        return self._began + max(
            CYCLE.least_searching * self.seconds, share * self.seconds - max(self._recording)
        )

    @property
    def fitting_ends(self) -> float:
        """In `act`, for fits that the last `observe` left unfinished."""
        return self._until(CYCLE.ends[0])

    @property
    def searching_ends(self) -> float:
        return self._until(CYCLE.ends[1])

    @property
    def learning_ends(self) -> float:
        return self._began + CYCLE.ends[2] * self.seconds
