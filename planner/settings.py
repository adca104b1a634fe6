"""The settings of the search and the strategies. None stands for a value scaled to the model."""

import sys
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from raycmax.common.settings import Settings

AGENT_DEFAULTS: dict[str, dict[str, Any]] = {
    "memory": {
        "expansions": 400_000,
        "v_target": "routes",
        "value_batch": 16,
        "route_fits": 200,
        "polyak": 0.97,
        "learning_rate": 3e-3,
        "rollout_steps": 0,
        "updates_per_step": 1,
        "weight_decay": 0.0,
    },
    "replan": {"values": "table", "expansions": 2_000_000},
    "model-knn": {"radius": 3.0},
}
"""The built-in strategies' `defaults`. They stand here so that `--help` need not load the search."""

Part = Literal[
    "dynamics",
    "lag",
    "local",
    "obstacles",
    "margin",
    "risk",
    "noise",
    "change",
    "corridor",
    "exploration",
    "detours",
    "search",
    "shield",
    "novelty",
    "terrain",
    "feedback",
    "roadmap",
    "calibration",
]


def one_or_more(value: Any) -> Any:
    """One value stands for a list of one."""
    return (
        value.split(",") if isinstance(value, str) else (value,) if isinstance(value, int | float) else value
    )


class PlannerSettings(Settings):
    values: Literal["neural", "table"] = "neural"
    """Learn values as a residual network over the heuristic, or in exact tables only."""

    expansions: int = Field(default=5, ge=1, le=sys.maxsize)
    """K, the most states that one lookahead expands. The papers' agents use 5.
    All the searches of a decision of `memory` share it."""

    deadline_ms: float | None = Field(default=None, gt=0)
    """The most milliseconds for a step's `sense`, `act` and `observe`, apart from one state of the model."""

    radius: float | None = Field(default=None, ge=0)
    """A pair this many steps (Manhattan) from an incorrect one counts as incorrect: 3, with tables 0.
    `model-knn` averages within it."""

    penalty: float | None = Field(default=None, gt=0)
    """What CMAX charges for an incorrect pair: 5 times the clip, with tables a million typical moves."""

    goal_threshold: float = Field(default=0.0, ge=0)
    """States whose heuristic is at most this count as goals. It is subtracted from the heuristic."""

    tolerance: float | None = Field(default=None, ge=0)
    """The error on any axis, in the state's units, that is no discrepancy. By default the model's."""

    cost_tolerance: float = Field(default=0.05, ge=0)
    """The relative error in a step's cost that is no discrepancy."""

    beta: float = Field(default=4.0, ge=0)
    """A-CMAX++ follows CMAX while its f is at most 1 + beta times that of CMAX++."""

    beta_schedule: Literal["exponential", "linear", "time", "step"] = "exponential"
    """How beta falls with each repetition that reaches its goal."""

    beta_factor: float = Field(default=0.5, ge=0, le=1)
    """The exponential schedule multiplies beta by this."""

    beta_decrement: float = Field(default=0.5, ge=0)
    """The linear and the step schedule subtract this."""

    beta_interval: int = Field(default=5, ge=1)
    """The step schedule subtracts once in this many repetitions."""

    surcharge: float = Field(default=0.5, ge=0)
    """What `memory` at first adds, in typical moves, for an untried pair as likely to go wrong as right."""

    collision_cost: float | None = Field(default=None, ge=0)
    """What `memory` would pay to avoid one collision, in the model's costs. By default 10 times the
    surcharge where states do not repeat; on a lattice the surcharge alone stands for it. Under
    continuous controls, 4 times the clip, and for an arm 100 steps of one joint."""

    search_weight: float | None = Field(default=None, ge=1)
    """The plans of `memory` cost at most this many times the best one, which saves it expansions. The bound
    tightens as a task repeats. By default 1.6, and 1 on a lattice."""

    residual_bound: float | None = Field(default=None, ge=1)
    """The same bound for a new task whose search the value residual guides. By default `search_weight` if
    that is given, and otherwise 4. With 1 it guides only searches that run out of expansions."""

    resolution: Annotated[tuple[PositiveFloat, ...], BeforeValidator(one_or_more)] | None = None
    """The size of the cells in which `memory` merges states that do not repeat: one number, or one for each
    axis. By default the model's, or else derived from its moves."""

    noise: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(one_or_more)] | None = None
    """The standard deviation of the sensors, likewise. By default `memory` estimates it."""

    switch_off: Annotated[tuple[Part, ...], BeforeValidator(one_or_more)] = ()
    """Parts of `memory` to do without, for an ablation."""

    exploration_budget: float = Field(default=0.02, ge=0)
    """The share of a known route's cost that `memory` goes on spending to find a better one.
    With 0 it keeps to the best route that it knows."""

    retry_budget: float | None = Field(default=None, ge=0)
    """The share of its cost that `memory` spends on trying blocked ways again. With 0 it never does.
    By default 0.1, but only on ways that once worked, unless the world has shown that it changes."""

    fall_retries: int = Field(default=0, ge=0)
    """How often `memory` risks a fall again when no other way is left."""

    max_values: int = Field(default=2_000_000, ge=1)
    """The most exact values that `memory` keeps between trips. The goals pursued longest ago lose theirs."""

    chunk_size: int | None = Field(default=None, ge=1)
    """Searches that run in lockstep as one job: 32 for `lookahead`, and 16 for the learner, whose batch of
    32 then serves two workers. Smaller chunks keep more workers busy, and larger ones cost less."""

    max_pairs: int = Field(default=500_000, ge=100)
    """The most state-action pairs whose real outcomes are kept. Old correct ones are dropped first. Contacts
    and falls never are."""

    seed: int = Field(default=0, ge=0)
    """Seeds the agent, and in a run the world too."""
