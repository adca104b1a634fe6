"""Saving and restoring MuJoCo exactly. It is an extra, so it is imported only where it is used."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError, ModelError

_UNSTABLE = ("BADQPOS", "BADQVEL", "BADQACC")
_MORE_MEMORY = 'raise <size memory="..."/> in its XML'
_SCENE_FAULTS = {
    "CONTACTFULL": f"has no room for all contacts, so bodies would pass through each other; {_MORE_MEMORY}",
    "CNSTRFULL": f"has no room for all constraints, so contacts and limits would give way; {_MORE_MEMORY}",
    "INERTIA": "has an inertia matrix that is all but singular; give its joints armature, or its bodies mass",
}
_FAULTS = {
    "BADCTRL": "was given a control that is NaN, infinite or huge",
    **dict.fromkeys(_UNSTABLE, "became unstable"),
    **_SCENE_FAULTS,
}


def require_sound(data: Any, faults: Mapping[str, str] = _FAULTS) -> None:
    """Raise for what MuJoCo has only warned of since `data` was reset, and then stepped on wrongly."""
    if np.count_nonzero(counts := data.warning.number):
        for name, fault in faults.items():
            if counts[_warnings(name)].any():
                counts[:] = 0
                raise ModelError(f"MuJoCo's simulation {fault}")


def is_mujoco(simulator: Any) -> bool:
    kind = type(simulator)
    return kind.__module__.startswith("mujoco.") and kind.__name__ in ("MjData", "MjModel")


def read_motion(data: Any) -> Floats:
    """The default state (D,): positions, velocities and the actuators' activations."""
    return np.concatenate([data.qpos, data.qvel, data.act])


def write_motion(data: Any, state: Floats) -> None:
    model = data.model
    data.qpos, data.qvel, data.act = np.split(_fitting(model, state), [model.nq, model.nq + model.nv])


def _fitting(model: Any, states: Floats) -> Floats:
    if states.shape[-1] != model.nq + model.nv + model.na:
        raise ModelError(
            f"a state of this scene has {model.nq} positions, {model.nv} velocities and {model.na} "
            f"activations, not {states.shape[-1]} numbers; give read and write for a state of your own"
        )
    return states


def hold_control(timesteps: int, data: Any, control: Floats) -> None:
    import mujoco

    data.ctrl = control
    mujoco.mj_step(data.model, data, timesteps)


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

        # Outside the state are which trees sleep, what was derived for them, and the stack of a failed step.
        if self._sleeps or self.data.pstack:
            mujoco.mj_resetData(self.model, self.data)
        mujoco.mj_setState(self.model, self.data, saved, mujoco.mjtState.mjSTATE_INTEGRATION)
        self._forward()
        self.data.warning.number[:] = 0  # a state is yet to be written over this one

    def control_bounds(self) -> tuple[Floats, Floats]:
        """The actuators' `ctrlrange`."""
        model = self.model
        if not model.nu:
            raise InputError("the scene has no actuators; give step, with its actions or control_bounds")
        for index in np.flatnonzero(model.actuator_ctrllimited == 0):
            raise InputError(
                f"the actuator {model.actuator(index).name or index} has no ctrlrange; "
                "give it one, or pass control_bounds=(low, high)"
            )
        return model.actuator_ctrlrange[:, 0].copy(), model.actuator_ctrlrange[:, 1].copy()

    def hold_controls(
        self, origin: Floats, states: Floats, controls: Floats, timesteps: int
    ) -> Floats | None:
        """(B, D), (B, U) -> (B, D) as `read_motion`, each from what was saved as `origin`.

        It derives nothing that is not read, and is several times quicker for that. None if MuJoCo has warned.
        """
        import mujoco

        model, data, parts = self.model, self.data, mujoco.mjtState.mjSTATE_INTEGRATION
        self.restore(origin)
        # What is saved begins with the time and these.
        saved, motion = np.tile(origin, (len(states), 1)), slice(1, 1 + states.shape[1])
        saved[:, motion], ctrl, warnings = _fitting(model, states), data.ctrl, data.warning.number
        with self.stepping():
            for row, control in zip(saved, controls, strict=True):
                if self._sleeps:
                    if warnings.any():
                        return None
                    mujoco.mj_resetData(model, data)
                mujoco.mj_setState(model, data, row, parts)
                ctrl[:] = control
                mujoco.mj_step(model, data, timesteps)
                mujoco.mj_getState(model, data, row, parts)
        return None if warnings.any() else saved[:, motion]

    def has_diverged(self) -> bool:
        """Since `restore`. MuJoCo answers a number that has blown up by resetting, and steps on."""
        return bool(self.data.warning.number[_warnings(*_UNSTABLE)].any())

    def had_bad_control(self) -> bool:
        """Since `restore`. MuJoCo answers a NaN or huge control by taking all controls as 0."""
        return bool(self.data.warning.number[_warnings("BADCTRL")].any())

    def refresh(self) -> None:
        """Bring what is derived from the state, such as body positions and contacts, up to date.

        Raises `ModelError` if MuJoCo has left out part of the physics since `restore`.
        """
        self._forward()
        require_sound(self.data, _SCENE_FAULTS)

    def _forward(self) -> None:
        import mujoco

        warm_start = self.data.qacc_warmstart.copy()  # some versions overwrite it here
        with self.stepping():
            mujoco.mj_forward(self.model, self.data)
        self.data.qacc_warmstart[:] = warm_start

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Turns MuJoCo's own errors, such as a full stack, into `ModelError`."""
        import mujoco

        try:
            yield
        except mujoco.FatalError as error:
            fix = f"; {_MORE_MEMORY}" if "memory" in str(error) else ""
            raise ModelError(f"MuJoCo failed: {' '.join(str(error).split())}{fix}") from None


@cache
def _warnings(*names: str) -> list[int]:
    import mujoco

    return [int(getattr(mujoco.mjtWarning, f"mjWARN_{name}")) for name in names]


def _state_of(data: Any) -> Floats:
    """Besides positions and velocities, the controls, applied forces and the solver's warm start: without
    that, a step's last digits depend on what was simulated before."""
    import mujoco

    parts = mujoco.mjtState.mjSTATE_INTEGRATION
    state = np.empty(mujoco.mj_stateSize(data.model, parts))
    mujoco.mj_getState(data.model, data, state, parts)
    return state
