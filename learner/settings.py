"""How residuals are trained. The defaults are those of Vemula et al., AAAI 2021."""

import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PositiveInt, field_validator, model_validator

from raycmax.common.settings import SettingError, Settings

Device = Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")]

CHUNK = 16
"""The learner's `chunk_size`, unless one is set."""

_MAX_WEIGHTS = 10**9
_MAX_SIZE = 10**7


def require_room(settings: Settings, *names: str) -> None:
    """Refuse networks and batches that would fit in no memory. A group may lack some of the `names`."""
    for name in names:
        given = getattr(settings, name, None) or 0
        widths = given if isinstance(given, tuple) else (given, given) if name.endswith("units") else (given,)
        if sum(first * second for first, second in pairwise(widths)) > _MAX_WEIGHTS:
            cause = f"the network would have more weights than the limit of {_MAX_WEIGHTS:,}"
        elif max(widths) > _MAX_SIZE:
            cause = f"the limit is {_MAX_SIZE:,}"
        else:
            continue
        raise SettingError(name, f"setting {name} = {given!r:.80}: {cause}")


def _name_of(network: Any) -> str | None:
    return getattr(network, "__qualname__", type(network).__name__) if callable(network) else network


class LearnerSettings(Settings):
    device: Device = "cpu"
    """Where the networks are trained: cpu, cuda or cuda:N. Searches always run on the CPU."""

    hidden_layers: tuple[PositiveInt, ...] = (64, 64, 64)
    """The widths of the residual networks' ReLU layers."""

    network: Annotated[
        str | Callable[[int, int], Any] | None, PlainSerializer(_name_of, when_used="json")
    ] = None
    """In their place, a function `(inputs, outputs) -> torch.nn.Module`, or your_file.py:function."""

    learning_rate: float = Field(default=1e-3, gt=0)
    """Adam's step size."""

    weight_decay: float = Field(default=1e-3, ge=0)
    """Adam's L2 penalty."""

    clip: float | None = Field(default=None, gt=0)
    """The largest residual target: 20 typical moves, or the start's heuristic if that is more. Unless it or
    the penalty is given, both double whenever the scouts' targets press against it, up to 32 times their
    first size. `memory` goes higher where routes are longer."""

    polyak: float = Field(default=0.5, ge=0, lt=1)
    """The share of a target network that each update leaves as it was."""

    updates_per_step: int = Field(default=3, ge=0)
    """Adam steps of each network after a real step. For `memory` it multiplies `route_fits`."""

    value_batch: int = Field(default=32, ge=1)
    """Lookaheads for one update of V. Every state that they expand is a sample. For `memory`, the most
    searches in a round."""

    scouts: float = Field(default=0.5, ge=0, le=1)
    """The share of those that go on from where an earlier one ended, until they reach the goal. With 0, V is
    fitted only around the robot and the clip stays fixed, as in the papers. `memory` has none."""

    action_value_batch: int = Field(default=128, ge=1)
    """Real transitions for one update of Q, or of the network of `model-nn`."""

    q_target: Literal["one-step", "lookahead"] = "one-step"
    """Value a real successor by the target network, or by a lookahead on the workers."""

    v_target: Literal["lookahead", "routes"] = "lookahead"
    """Fit V to lookaheads on the target network, or to the exact costs that deeper searches find."""

    route_fits: int = Field(default=4, ge=1)
    """Exact costs are replayed: this many Adam steps follow each batch of searches. `memory` takes fewer
    after a small batch."""

    training_expansions: int | None = Field(default=None, ge=1, le=sys.maxsize)
    """K for the searches that make targets, where it should differ from `expansions`. Those of `memory` start
    at 256, and double while most miss their goals, up to this or 30,000."""

    hindsight: float = Field(default=0.7, ge=0, le=1)
    """The share of samples whose goal is replaced by a state that was reached later."""

    dynamics_layers: tuple[PositiveInt, ...] = (64, 64)
    """The widths of the network with which `model-nn` corrects the model."""

    epsilon: float = Field(default=0.1, ge=0, le=1)
    """The chance that `qlearning` takes a random action."""

    update_every: int = Field(default=1, ge=1)
    """`qlearning` makes its updates after every this many real steps."""

    rollout_steps: int = Field(default=10, ge=0)
    """Steps that the planner is followed through the model to collect states. With 0, real states serve."""

    rollouts_kept: int = Field(default=1000, ge=1)
    """How many of those rollouts are sampled from."""

    max_transitions: int = Field(default=100_000, ge=1, le=sys.maxsize)
    """The most real transitions kept for replay."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if getattr(self, "values", "neural") == "neural":
            require_room(self, "hidden_layers", "dynamics_layers", "value_batch", "action_value_batch")
            require_room(self, "rollout_steps")
            if self.rollout_steps and self.rollouts_kept * (self.rollout_steps + 1) > sys.maxsize:
                cause = "their states would be more than 64 bits can count"
                raise SettingError("rollouts_kept", f"setting rollouts_kept is too large: {cause}")
        return self

    @field_validator("network")
    @classmethod
    def _is_no_module(cls, network: Any) -> Any:
        if hasattr(network, "state_dict") and not isinstance(network, type):
            raise ValueError("V and Q need one each, so give a function (inputs, outputs) -> torch.nn.Module")
        return network
