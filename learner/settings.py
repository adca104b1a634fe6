"""How residuals are trained. The defaults are those of Vemula et al., AAAI 2021."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, PositiveInt, field_validator

from raycmax.common.settings import Settings

Device = Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")]

CHUNK = 16
"""The learner's `chunk_size`, unless one is set."""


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
    """The largest residual target: 20 typical moves, or the start's heuristic if that is more."""

    polyak: float = Field(default=0.5, ge=0, lt=1)
    """The share of a target network that each update leaves as it was."""

    updates_per_step: int = Field(default=3, ge=0)
    """Adam steps of each network after a real step."""

    value_batch: int = Field(default=32, ge=1)
    """Lookaheads for one update of V. Every state that they expand is a sample."""

    action_value_batch: int = Field(default=128, ge=1)
    """Real transitions for one update of Q, or of the network of `model-nn`."""

    q_target: Literal["one-step", "lookahead"] = "one-step"
    """Value a real successor by the target network, or by a lookahead on the workers."""

    v_target: Literal["lookahead", "routes"] = "lookahead"
    """Fit V to lookaheads on the target network, or to the exact costs that deeper searches find."""

    route_fits: int = Field(default=4, ge=1)
    """Exact costs are replayed: this many Adam steps follow each batch of searches."""

    training_expansions: int | None = Field(default=None, ge=1)
    """K for the searches that make targets, where it should differ from `expansions`."""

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

    max_transitions: int = Field(default=100_000, ge=1)
    """The most real transitions kept for replay."""

    @field_validator("network")
    @classmethod
    def _is_no_module(cls, network: Any) -> Any:
        if hasattr(network, "state_dict") and not isinstance(network, type):
            raise ValueError("V and Q need one each, so give a function (inputs, outputs) -> torch.nn.Module")
        return network
