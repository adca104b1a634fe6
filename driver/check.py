"""Find a model's faults before a robot does."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from raycmax.common.errors import InputError, ModelError
from raycmax.driver.arguments import as_batch, goals_for
from raycmax.driver.robot import Robot
from raycmax.planner.model.adapters.step_model import require_fitting_defaults
from raycmax.planner.model.adapters.successor_cache import drop_cached_answers, without_cache
from raycmax.planner.model.checked_model import build_model, builds_model
from raycmax.planner.model.control_faults import ControlChecker
from raycmax.planner.model.controls import bounds_of
from raycmax.planner.model.faults import ModelChecker
from raycmax.workers.pickling import pack, unpack_reply
from raycmax.workers.shipping import FileArchive
from raycmax.worlds.problem import Problem

_SAMPLES = 200


def check_model(
    model: Any,
    states: ArrayLike,
    goals: ArrayLike,
    *,
    samples: int = _SAMPLES,
    ship: Sequence[str | Path] = (),
) -> None:
    """Raise a `ModelError` that lists the model's faults, each with an example and its fix.

    Args:
        model: A `Model`, or a function that builds one.
        states: (B, D), or one state (D,).
        goals: (B, G), or one goal (G,) for all of them.
        samples: How many further states to try, among those that the model reaches from `states`.
        ship: The agent's setting of that name. Those modules need not be pickled.
    """
    _conclude(_examine(model, build_model(model), states, goals, samples, ship))


def check_problem(problem: Problem, seed: int = 0, ship: Sequence[str | Path] = ()) -> int:
    """`check_model` from the world's first observation, which takes a reset but no step.

    Returns the number of states that were tried.
    """
    model = build_model(problem.model)
    robot = Robot(problem, model)
    robot.reset(seed)
    found = _examine(problem.model, model, robot.state, robot.goal, _SAMPLES, ship)
    if found.actions and robot.actions not in (None, found.actions):
        found.faults["actions"] = (
            f"the model has {found.actions} actions, but the environment has {robot.actions}; "
            "give both the same ones, in the same order"
        )
    _conclude(found)
    return len(found.sample)


def _examine(
    source: Any, model: Any, states: Any, goals: Any, samples: int, ship: Sequence[str | Path]
) -> ModelChecker:
    starts = as_batch(states, "states")
    targets = goals_for(starts, goals, "check_model")
    drop_cached_answers(model)
    # A cache would hide that the model behind it is not deterministic.
    given = without_cache(model), starts, targets, samples
    found = ControlChecker(*given, bounds) if (bounds := bounds_of(model)) else ModelChecker(*given)
    if found.actions:  # its successors have answered
        with found.noting("defaults"):
            require_fitting_defaults(model, starts[0], 0.0)
    shipped = FileArchive.gather([*map(Path, ship)]).modules if ship else ()
    with found.noting("pickle"):
        if builds_model(source):
            what, fix = "the function that builds the model", "create simulators and handles inside it"
            twin = build_model(_copy(source, what, fix, shipped))
            found.compare_with(twin, "a second build of the model", "seed whatever the builder draws")
        else:
            twin = _copy(source, "the model", "pass a function that builds it instead", shipped)
            found.compare_with(twin, "a pickled copy of the model", "pass a function that builds it instead")
    return found


def _copy(value: Any, what: str, fix: str, shipped: Container[str]) -> Any:
    """`value` as a worker would receive it."""
    try:
        return unpack_reply(pack(value, what, fix, shipped), same_process=True)
    except InputError as error:
        raise ModelError(str(error)) from error
    except Exception as error:
        raise ModelError(f"{what} can be pickled but not unpickled ({error}); {fix}") from error


def _conclude(found: ModelChecker) -> None:
    if faults := list(found.faults.values()):
        count = "1 fault" if len(faults) == 1 else f"{len(faults)} faults"
        raise ModelError("\n- ".join([f"the model has {count}:", *faults]))
