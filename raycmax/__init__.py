"""Planning and learning with a model that is wrong in unknown places."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from raycmax.driver.agent import Agent as Agent
    from raycmax.driver.route import Route as Route
    from raycmax.driver.check import check_model as check_model
    from raycmax.driver.loop import Watcher as Watcher
    from raycmax.driver.records import Repetition as Repetition
    from raycmax.driver.records import RunResult as RunResult
    from raycmax.driver.records import StepRecord as StepRecord
    from raycmax.driver.reports.page import report as report
    from raycmax.driver.runs import run as run
    from raycmax.driver.training.export import export_demonstrations as export_demonstrations
    from raycmax.driver.training.records import Progress as Progress
    from raycmax.driver.training.records import Score as Score
    from raycmax.driver.training.runs import Training as Training
    from raycmax.driver.training.runs import load_policy as load_policy
    from raycmax.driver.training.runs import train as train
    from raycmax.driver.training.skill_actions import SkillActions as SkillActions
    from raycmax.driver.training.trained_policy import TrainedPolicy as TrainedPolicy
    from raycmax.learner.policies.bonuses import Bonus as Bonus
    from raycmax.learner.policies.variants.variant import Variant as Variant
    from raycmax.planner.adapters.simulator_model import SimulatorModel as SimulatorModel
    from raycmax.planner.adapters.step_model import StepModel as StepModel
    from raycmax.planner.adapters.successor_cache import CachedModel as CachedModel
    from raycmax.planner.adapters.successor_cache import without_cache as without_cache
    from raycmax.planner.adapters.table_model import TableModel as TableModel
    from raycmax.planner.errors import InputError as InputError
    from raycmax.planner.errors import ModelError as ModelError
    from raycmax.planner.errors import RaycmaxError as RaycmaxError
    from raycmax.planner.errors import StorageError as StorageError
    from raycmax.planner.errors import Stuck as Stuck
    from raycmax.planner.errors import WorkerError as WorkerError
    from raycmax.planner.experience import Discrepancy as Discrepancy
    from raycmax.planner.lookahead import Edges as Edges
    from raycmax.planner.model import Model as Model
    from raycmax.planner.scenery import Scenery as Scenery
    from raycmax.planner.search.forest import Found as Found
    from raycmax.planner.step import Step as Step
    from raycmax.planner.strategy import Decision as Decision
    from raycmax.planner.strategy import Mind as Mind
    from raycmax.planner.strategy import Strategy as Strategy
    from raycmax.worlds.grid_model import GridModel as GridModel
    from raycmax.worlds.primitives import MotionPrimitives as MotionPrimitives
    from raycmax.worlds.problem import Problem as Problem

# Loaded on first use, so that importing the package loads no numerical library.
_NAMES = {
    "driver.agent": ("Agent",),
    "driver.check": ("check_model",),
    "driver.loop": ("Watcher",),
    "driver.records": ("Repetition", "RunResult", "StepRecord"),
    "driver.reports.page": ("report",),
    "driver.route": ("Route",),
    "driver.runs": ("run",),
    "driver.training.export": ("export_demonstrations",),
    "driver.training.records": ("Progress", "Score"),
    "driver.training.runs": ("Training", "load_policy", "train"),
    "driver.training.skill_actions": ("SkillActions",),
    "driver.training.trained_policy": ("TrainedPolicy",),
    "learner.policies.bonuses": ("Bonus",),
    "learner.policies.variants.variant": ("Variant",),
    "planner.adapters.simulator_model": ("SimulatorModel",),
    "planner.adapters.step_model": ("StepModel",),
    "planner.adapters.successor_cache": ("CachedModel", "without_cache"),
    "planner.adapters.table_model": ("TableModel",),
    "planner.errors": ("InputError", "ModelError", "RaycmaxError", "StorageError", "Stuck", "WorkerError"),
    "planner.experience": ("Discrepancy",),
    "planner.lookahead": ("Edges",),
    "planner.model": ("Model",),
    "planner.scenery": ("Scenery",),
    "planner.search.forest": ("Found",),
    "planner.step": ("Step",),
    "planner.strategy": ("Decision", "Mind", "Strategy"),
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
