"""A simulator that can save and restore its state, as a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Unpack

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError, ModelError
from raycmax.planner.model.adapters.mujoco_simulator import (
    MujocoSimulator,
    hold_control,
    is_mujoco,
    read_motion,
    write_motion,
)
from raycmax.planner.model.adapters.step_model import ModelOptions, StepModel, move_of
from raycmax.planner.model.controls import Bounds

Advance = Callable[[Any, Any], float | None]
"""`step(simulator, action)` runs one action and returns its cost: None for 1, `inf` if it is forbidden."""
Read = Callable[[Any], ArrayLike]
"""`read(simulator)` -> the planner's state (D,)."""
Write = Callable[[Any, Array], None]
"""`write(simulator, state)` puts the planner's state (D,) into the simulator."""


class Simulator(Protocol):
    def save(self) -> Any:
        """Everything that later steps depend on, as a value that they do not change."""

    def restore(self, saved: Any, /) -> None:
        """Return to what `save` gave. One saved value is restored many times."""


class SimulatorModel(StepModel):
    """Tries each action from the simulator's original state, with the planner's state written over it.

    Whatever the planner's state leaves out is thus as it was when the model was made, and a result never
    depends on what was simulated before.

    Args:
        simulator: A `Simulator`, which is put back as it was after each batch; or MuJoCo's `MjData` or
            `MjModel`, which is copied. The functions then get the copy's `MjData`.
        step, read, write: See `Advance`, `Read` and `Write`. In MuJoCo, by default a control is held as
            `data.ctrl` for so many `timesteps` at a cost of 1, and a state is `qpos`, `qvel` and `act`.
        actions: How many there are.
        control_bounds: (low, high), for continuous controls in their place. By default MuJoCo's `ctrlrange`.
        **options: As for `StepModel`.
    """

    def __init__(
        self,
        simulator: Any,
        step: Advance | None = None,
        actions: int | None = None,
        *,
        control_bounds: tuple[ArrayLike, ArrayLike] | None = None,
        timesteps: int | None = None,
        read: Read | None = None,
        write: Write | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        if is_mujoco(simulator):
            simulator = MujocoSimulator(simulator)
        if not all(callable(getattr(simulator, name, None)) for name in ("save", "restore")):
            raise InputError(
                f"the simulator ({type(simulator).__name__}) needs the methods save() and restore(saved), "
                "unless it is MuJoCo's MjData or MjModel"
            )
        if timesteps is not None and (step or not isinstance(timesteps, int | np.integer) or timesteps < 1):
            raise InputError(
                f"timesteps must be a whole number, 1 or more, and replaces step; it is {timesteps!r:.80}"
            )
        held, plain = int(timesteps or 1) * (step is None), read is None and write is None
        if isinstance(simulator, MujocoSimulator):
            read, write = (read_motion, write_motion) if plain else (read, write)
            if actions is None:
                step = step or partial(hold_control, held)
                control_bounds = simulator.control_bounds() if control_bounds is None else control_bounds
        if step is None or read is None or write is None:
            missing = "step" if step is None else "read" if read is None else "write"
            raise InputError(f"SimulatorModel needs the function {missing} here")
        self.simulator: Simulator = simulator
        replay = _Replay(simulator, simulator.save(), step, read, write)
        super().__init__(replay, actions, control_bounds=control_bounds, **options)
        if actions is None:
            if held and (count := len(Bounds.of(self))) != simulator.model.nu:
                raise InputError(
                    f"control_bounds has {count} controls, but the scene {simulator.model.nu} actuators"
                )
            self.step = partial(_try_controls, replay, self.step, held * plain)

    def try_actions(self, states: Array, actions: range) -> tuple[Array, Floats]:
        before = self.simulator.save()  # it may be the real robot's
        try:
            return super().try_actions(states, actions)
        finally:
            self.simulator.restore(before)


@dataclass(frozen=True)
class _Replay:
    simulator: Simulator
    origin: Any
    step: Advance
    read: Read
    write: Write

    def __call__(self, state: Array, action: Any) -> tuple[ArrayLike, float]:
        self.simulator.restore(self.origin)
        handle = self.simulator.data if isinstance(self.simulator, MujocoSimulator) else self.simulator
        self.write(handle, state)
        if not isinstance(self.simulator, MujocoSimulator):
            cost = self.step(handle, action)
        else:
            self.simulator.refresh()
            with self.simulator.stepping():
                cost = self.step(handle, action)
            _require_sound_step(self.simulator, state, action)
            self.simulator.refresh()  # mj_step leaves body positions and sensors a timestep behind
        return self.read(handle), 1.0 if cost is None else cost


def _try_controls(
    replay: _Replay, one_by_one: Callable[..., Any], timesteps: int, states: Array, controls: Array
) -> Any:
    """The batched `step`. With `timesteps`, no function of the user's takes part."""
    simulator, before = replay.simulator, replay.simulator.save()
    try:
        if timesteps and isinstance(simulator, MujocoSimulator):
            reached = simulator.hold_controls(replay.origin, np.asarray(states), controls, timesteps)
            if reached is not None:  # or else the slow way finds the row and names the fault
                return reached, np.ones(len(reached))
        return one_by_one(states, controls)
    finally:
        simulator.restore(before)


def _require_sound_step(simulator: MujocoSimulator, state: Array, action: Any) -> None:
    if simulator.had_bad_control():
        raise ModelError(
            f"MuJoCo was given a control that is NaN, infinite or huge for {move_of(state, action)}; "
            "check what step and write put into data.ctrl"
        )
    if simulator.has_diverged():
        raise ModelError(
            f"MuJoCo's simulation became unstable for {move_of(state, action)}; "
            "shorten its timestep, or soften the gains and contacts"
        )
