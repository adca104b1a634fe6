"""Saving and restoring MuJoCo exactly. It is an extra, so it is imported only where it is used."""

import copy
from functools import cache
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats

_UNSTABLE = ("QPOS", "QVEL", "QACC")


def is_mujoco(simulator: Any) -> bool:
    kind = type(simulator)
    return kind.__module__.startswith("mujoco.") and kind.__name__ in ("MjData", "MjModel")


class MujocoSimulator:
    """A private copy of an `MjModel`, or of an `MjData` and its model."""

    def __init__(self, source: Any) -> None:
        import mujoco

        has_state = isinstance(source, mujoco.MjData)
        self.model = copy.copy(source.model if has_state else source)
        self.data = mujoco.MjData(self.model)
        self._sleeps = bool(self.model.opt.enableflags & int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0)))
        self.restore(_state_of(source if has_state else self.data))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,), self.save()

    def __setstate__(self, saved: Floats) -> None:
        self.restore(saved)

    def save(self) -> Floats:
        return _state_of(self.data)

    def restore(self, saved: Floats) -> None:
        import mujoco

        if self._sleeps:  # which trees are asleep, and what was last derived for them, is outside the state
            mujoco.mj_resetData(self.model, self.data)
        self.data.warning.number[_warnings("CTRL", *_UNSTABLE)] = 0
        mujoco.mj_setState(self.model, self.data, saved, mujoco.mjtState.mjSTATE_INTEGRATION)
        self.refresh()

    def has_diverged(self) -> bool:
        """Since `restore`. MuJoCo answers a number that has blown up by resetting, and steps on."""
        return bool(self.data.warning.number[_warnings(*_UNSTABLE)].any())

    def had_bad_control(self) -> bool:
        """Since `restore`. MuJoCo answers a NaN or huge control by taking all controls as 0."""
        return bool(self.data.warning.number[_warnings("CTRL")].any())

    def refresh(self) -> None:
        """Bring what is derived from the state, such as body positions and contacts, up to date."""
        import mujoco

        warm_start = self.data.qacc_warmstart.copy()  # some versions overwrite it here
        mujoco.mj_forward(self.model, self.data)
        self.data.qacc_warmstart[:] = warm_start


@cache
def _warnings(*names: str) -> list[int]:
    import mujoco

    return [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in names]


def _state_of(data: Any) -> Floats:
    """Besides positions and velocities, the controls, applied forces and the solver's warm start: without
    that, a step's last digits depend on what was simulated before."""
    import mujoco

    parts = mujoco.mjtState.mjSTATE_INTEGRATION
    state = np.empty(mujoco.mj_stateSize(data.model, parts))
    mujoco.mj_getState(data.model, data, state, parts)
    return state
