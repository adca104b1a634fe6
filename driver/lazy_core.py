"""An agent's core, which can only be made once a first state has shown the model's units."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycmax.driver.background import Background
from raycmax.driver.core import Core
from raycmax.driver.settings import AgentSettings
from raycmax.planner.adapters.step_model import require_fitting_defaults
from raycmax.planner.arrays import Array
from raycmax.planner.calibration import calibrate, snapped
from raycmax.planner.checked_model import as_points
from raycmax.planner.space import Space
from raycmax.planner.strategy import Strategy
from raycmax.workers.pool import WorkerPool


class LazyCore:
    def __init__(self, model: Any, strategy: Strategy, settings: AgentSettings, pool: WorkerPool) -> None:
        self.model, self.strategy, self.settings, self.pool = model, strategy, settings, pool
        self.core: Core | None = None
        self.replaying = False
        """Logged steps are learned from one by one, also by an asynchronous agent."""
        self._provisional: Core | None = None
        self._stopped = False

    def for_state(self, state: ArrayLike) -> tuple[Core, Array]:
        """The core, and the state as an array."""
        measured = self.state(state)
        if self.core is None:
            self.core, self._provisional = self._calibrated(measured), None
        return self.core, measured

    def for_lookahead(self, state: Array) -> Core:
        """Provisional before the first step, whose state must be the one that sets the scales."""
        if self.core is not None:
            return self.core
        if self._provisional is None or self._provisional.space.axes != len(state):
            self._provisional = self._calibrated(state)
        return self._provisional

    def make(self, space: Space, origin: Array) -> Core:
        return Core(self.model, space, origin, self.strategy, self.settings, self.pool)

    def _calibrated(self, state: Array) -> Core:
        space = calibrate(self.model, state, self.settings.tolerance)
        origin = snapped(self.model, state[None])[0].astype(np.float64)
        require_fitting_defaults(self.model, space.native(origin), self.settings.goal_threshold)
        return self.make(space, origin)

    def state(self, values: ArrayLike, name: str = "state", dimensions: int = 1) -> Array:
        """One state or a batch, with as many axes as the earlier ones."""
        return as_points(values, name, dimensions, self.core.space.axes if self.core else None)

    def goal(self, values: ArrayLike, name: str = "goal", dimensions: int = 1) -> Array:
        known = None if self.core is None else self.core.goal
        return as_points(values, name, dimensions, None if known is None else len(known))

    def paused(self) -> AbstractContextManager[None]:
        """Holds an asynchronous learner, which starts with the first such call that finds a core."""
        core, settings = self.core, self.settings
        if core is None or self._stopped:
            return nullcontext()
        wanted = settings.asynchronous and settings.values == "neural" and not self.replaying
        if wanted and core.background is None:
            core.background = Background(core.learner, self.pool, core.snapshot, settings)
        return core.background.paused() if core.background else nullcontext()

    def stop(self) -> None:
        self._stopped = True
        if self.core and self.core.background:
            self.core.background.stop()
