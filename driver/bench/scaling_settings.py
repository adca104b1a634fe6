"""The settings of `raycmax bench scaling`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from raycmax.common.settings import Settings


def _split_at_commas(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


class ScalingSettings(Settings):
    workers: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(_split_at_commas)] = Field(
        default=(0, 1, 2, 4), min_length=1
    )
    """The numbers of workers to measure. Speedups are over 0 for the whole run, and otherwise over 1."""

    mode: Literal["strong", "weak"] = "strong"
    """Strong scaling shares one batch among the workers, and weak scaling gives each its own."""

    batch: int = Field(default=64, ge=1)
    """Searches in one lookahead call, and in one update of V."""

    workload: Literal["all", "run", "both", "lookahead", "learning"] = "all"
    """The default agent's whole run, lookahead alone, the learning loop of cmaxpp, or both of the last two.
    With one of the options that only those two have, the default is both."""

    cost_ms: float | None = Field(default=None, ge=0)
    """Milliseconds added for each state that the model expands: 2 on the lattice, 0 with a WORLD."""

    cost_kind: Literal["cpu", "sleep"] = "cpu"
    """Spend that cost computing, or asleep, which simulates a core for every worker."""

    repeats: int = Field(default=3, ge=1)
    """How many times lookahead and learning are measured. The median is reported."""

    repeat_steps: int = Field(default=2, ge=1)
    """Real steps in one repeat of the learning loop."""

    repeat_seconds: float = Field(default=0.3, ge=0)
    """One repeat of lookahead calls lasts at least this long."""
