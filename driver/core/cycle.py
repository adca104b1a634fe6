"""How a control cycle's `deadline_ms` is shared out between `act` and `observe`."""

import time
from collections import deque

# Shares of the deadline. What is left covers a search's last steps, and the machine's hiccups.
_FITTING, _SEARCHING, _LEARNING = 0.5, 0.65, 0.75
_LEAST_SEARCHING, _PIECE = 0.2, 0.1
_RECENT = 50


class Cycle:
    """Its times are `time.perf_counter` readings."""

    def __init__(self, deadline_ms: float) -> None:
        self.seconds = deadline_ms / 1000
        self.piece_seconds = _PIECE * self.seconds
        self._began = self._observing = time.perf_counter()
        self._acting = 0.0
        """What `act` has taken of the present cycle."""
        self._recording: deque[float] = deque([0.0], _RECENT)
        """What `observe` has lately needed before it could learn."""

    def begin_act(self) -> None:
        self._began = time.perf_counter()

    def end_act(self) -> None:
        self._acting = time.perf_counter() - self._began

    def begin_observe(self) -> None:
        self._observing = time.perf_counter()
        self._began, self._acting = self._observing - self._acting, 0.0

    def recorded(self) -> None:
        self._recording.append(time.perf_counter() - self._observing)

    def _until(self, share: float) -> float:
        return self._began + max(_LEAST_SEARCHING * self.seconds, share * self.seconds - max(self._recording))

    @property
    def fitting_ends(self) -> float:
        """In `act`, for fits that the last `observe` left unfinished."""
        return self._until(_FITTING)

    @property
    def searching_ends(self) -> float:
        return self._until(_SEARCHING)

    @property
    def learning_ends(self) -> float:
        return self._began + _LEARNING * self.seconds
