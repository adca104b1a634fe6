"""Planning and learning with a model that is wrong in unknown places."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raycmax.driver.agent import Agent as Agent
    from raycmax.driver.agent import Route as Route
    from raycmax.driver.check import check_model as check_model
    from raycmax.driver.records import RunResult as RunResult
    from raycmax.driver.reports.page import report as report
    from raycmax.driver.runs import run as run
    from raycmax.driver.export import export_demonstrations as export_demonstrations
    from raycmax.driver.trained_policy import TrainedPolicy as TrainedPolicy
    from raycmax.driver.training import Training as Training
    from raycmax.driver.training import load_policy as load_policy
    from raycmax.driver.training import train as train
    from raycmax.driver.skill_actions import SkillActions as SkillActions
    from raycmax.learner.policies.bonuses import Bonus as Bonus
    from raycmax.learner.policies.variant import Variant as Variant
    from raycmax.planner.errors import InputError as InputError
    from raycmax.planner.errors import ModelError as ModelError
    from raycmax.planner.errors import RaycmaxError as RaycmaxError
    from raycmax.planner.errors import StorageError as StorageError
    from raycmax.planner.errors import Stuck as Stuck
    from raycmax.planner.errors import WorkerError as WorkerError
    from raycmax.planner.experience import Discrepancy as Discrepancy
    from raycmax.planner.forest import Found as Found
    from raycmax.planner.lookahead import Edges as Edges
    from raycmax.planner.model import Model as Model
    from raycmax.planner.scenery import Scenery as Scenery
    from raycmax.planner.simulator_model import SimulatorModel as SimulatorModel
    from raycmax.planner.step import Step as Step
    from raycmax.planner.step_model import StepModel as StepModel
    from raycmax.planner.strategy import Decision as Decision
    from raycmax.planner.strategy import Mind as Mind
    from raycmax.planner.strategy import Strategy as Strategy
    from raycmax.planner.successor_cache import CachedModel as CachedModel
    from raycmax.planner.successor_cache import without_cache as without_cache
    from raycmax.planner.table_model import TableModel as TableModel
    from raycmax.worlds.grid_model import GridModel as GridModel
    from raycmax.worlds.primitives import MotionPrimitives as MotionPrimitives
    from raycmax.worlds.problem import Problem as Problem

# Loaded on first use, so that importing the package loads no numerical library.
_NAMES = {
    "driver.agent": ("Agent", "Route"),
    "driver.check": ("check_model",),
    "driver.export": ("export_demonstrations",),
    "driver.records": ("RunResult",),
    "driver.reports.page": ("report",),
    "driver.runs": ("run",),
    "driver.trained_policy": ("TrainedPolicy",),
    "driver.training": ("Training", "load_policy", "train"),
    "driver.skill_actions": ("SkillActions",),
    "learner.policies.bonuses": ("Bonus",),
    "learner.policies.variant": ("Variant",),
    "planner.errors": ("InputError", "ModelError", "RaycmaxError", "StorageError", "Stuck", "WorkerError"),
    "planner.experience": ("Discrepancy",),
    "planner.forest": ("Found",),
    "planner.lookahead": ("Edges",),
    "planner.model": ("Model",),
    "planner.scenery": ("Scenery",),
    "planner.simulator_model": ("SimulatorModel",),
    "planner.step": ("Step",),
    "planner.step_model": ("StepModel",),
    "planner.strategy": ("Decision", "Mind", "Strategy"),
    "planner.successor_cache": ("CachedModel", "without_cache"),
    "planner.table_model": ("TableModel",),
    "worlds.grid_model": ("GridModel",),
    "worlds.primitives": ("MotionPrimitives",),
    "worlds.problem": ("Problem",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'raycmax' has no attribute {name!r}")
        return getattr(import_module(f"raycmax.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
