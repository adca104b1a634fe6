"""A simulator that can save and restore its state, as a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Unpack

from numpy.typing import ArrayLike

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError, ModelError
from raycmax.planner.model.adapters.mujoco_simulator import MujocoSimulator, is_mujoco
from raycmax.planner.model.adapters.step_model import ModelOptions, StepModel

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
        step, read, write: See `Advance`, `Read` and `Write`.
        actions: How many there are.
        **options: As for `StepModel`.
    """

    def __init__(
        self,
        simulator: Any,
        step: Advance,
        actions: int,
        *,
        read: Read,
        write: Write,
        **options: Unpack[ModelOptions],
    ) -> None:
        if is_mujoco(simulator):
            simulator = MujocoSimulator(simulator)
        if not all(callable(getattr(simulator, name, None)) for name in ("save", "restore")):
            raise InputError(
                f"the simulator ({type(simulator).__name__}) needs the methods save() and restore(saved), "
                "unless it is MuJoCo's MjData or MjModel"
            )
        self.simulator: Simulator = simulator
        super().__init__(_Replay(simulator, simulator.save(), step, read, write), actions, **options)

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

    def __call__(self, state: Array, action: int) -> tuple[ArrayLike, float]:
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


def _require_sound_step(simulator: MujocoSimulator, state: Array, action: int) -> None:
    if simulator.had_bad_control():
        raise ModelError(
            f"MuJoCo was given a control that is NaN, infinite or huge for action {action} in state "
            f"{state.tolist()}; check what step and write put into data.ctrl"
        )
    if simulator.has_diverged():
        raise ModelError(
            f"MuJoCo's simulation became unstable for action {action} in state {state.tolist()}; "
            "shorten its timestep, or soften the gains and contacts"
        )
