"""Planning and learning with a model that is wrong in unknown places."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from raycmax.moved import MovedFinder

__version__ = "0.2.0"

sys.meta_path.insert(0, MovedFinder())

if TYPE_CHECKING:
    from raycmax.driver.agent import Agent as Agent
    from raycmax.driver.route import Route as Route
    from raycmax.driver.check import check_model as check_model
    from raycmax.driver.loop import Watcher as Watcher
    from raycmax.driver.records import Repetition as Repetition
    from raycmax.driver.records import RunResult as RunResult
    from raycmax.driver.records import StepRecord as StepRecord
    from raycmax.driver.reports.page import report as report
    from raycmax.driver.ros.keepout import export_keepout as export_keepout
    from raycmax.driver.ros.learning import BagSummary as BagSummary
    from raycmax.driver.ros.learning import learn_from_bag as learn_from_bag
    from raycmax.driver.ros.route_file import export_route as export_route
    from raycmax.driver.runs import run as run
    from raycmax.driver.training.export import export_demonstrations as export_demonstrations
    from raycmax.driver.training.records import Progress as Progress
    from raycmax.driver.training.records import Score as Score
    from raycmax.driver.training.runs import Training as Training
    from raycmax.driver.training.runs import load_policy as load_policy
    from raycmax.driver.training.runs import train as train
    from raycmax.driver.training.skill_actions import SkillActions as SkillActions
    from raycmax.driver.training.trained_policy import TrainedPolicy as TrainedPolicy
    from raycmax.learner.policies.skills.bonuses import Bonus as Bonus
    from raycmax.learner.policies.hindsight.variants.variant import Variant as Variant
    from raycmax.planner.model.adapters.simulator_model import SimulatorModel as SimulatorModel
    from raycmax.planner.model.adapters.step_model import StepModel as StepModel
    from raycmax.planner.model.adapters.successor_cache import CachedModel as CachedModel
    from raycmax.planner.model.adapters.successor_cache import without_cache as without_cache
    from raycmax.planner.model.adapters.table_model import TableModel as TableModel
    from raycmax.common.errors import InputError as InputError
    from raycmax.common.errors import ModelError as ModelError
    from raycmax.common.errors import RaycmaxError as RaycmaxError
    from raycmax.common.errors import StorageError as StorageError
    from raycmax.common.errors import Stuck as Stuck
    from raycmax.common.errors import WorkerError as WorkerError
    from raycmax.planner.experience.pairs import Discrepancy as Discrepancy
    from raycmax.planner.search.lookahead import Edges as Edges
    from raycmax.planner.model.protocol import Model as Model
    from raycmax.planner.model.scenery import Scenery as Scenery
    from raycmax.planner.search.forest import SearchResult as SearchResult
    from raycmax.planner.experience.step import Step as Step
    from raycmax.planner.agents.strategy import Decision as Decision
    from raycmax.planner.agents.strategy import AgentContext as AgentContext
    from raycmax.planner.agents.strategy import Strategy as Strategy
    from raycmax.worlds.maps.grid_model import GridModel as GridModel
    from raycmax.worlds.maps.lattice.model import LatticeModel as LatticeModel
    from raycmax.worlds.primitives import MotionPrimitives as MotionPrimitives
    from raycmax.worlds.problem import Problem as Problem

    Found = SearchResult
    Mind = AgentContext

# Loaded on first use, so that importing the package loads no numerical library.
_NAMES = {
    "driver.agent": ("Agent",),
    "driver.check": ("check_model",),
    "driver.loop": ("Watcher",),
    "driver.records": ("Repetition", "RunResult", "StepRecord"),
    "driver.reports.page": ("report",),
    "driver.ros.keepout": ("export_keepout",),
    "driver.ros.learning": ("BagSummary", "learn_from_bag"),
    "driver.ros.route_file": ("export_route",),
    "driver.route": ("Route",),
    "driver.runs": ("run",),
    "driver.training.export": ("export_demonstrations",),
    "driver.training.records": ("Progress", "Score"),
    "driver.training.runs": ("Training", "load_policy", "train"),
    "driver.training.skill_actions": ("SkillActions",),
    "driver.training.trained_policy": ("TrainedPolicy",),
    "learner.policies.skills.bonuses": ("Bonus",),
    "learner.policies.hindsight.variants.variant": ("Variant",),
    "planner.model.adapters.simulator_model": ("SimulatorModel",),
    "planner.model.adapters.step_model": ("StepModel",),
    "planner.model.adapters.successor_cache": ("CachedModel", "without_cache"),
    "planner.model.adapters.table_model": ("TableModel",),
    "common.errors": ("InputError", "ModelError", "RaycmaxError", "StorageError", "Stuck", "WorkerError"),
    "planner.experience.pairs": ("Discrepancy",),
    "planner.search.lookahead": ("Edges",),
    "planner.model.protocol": ("Model",),
    "planner.model.scenery": ("Scenery",),
    "planner.search.forest": ("SearchResult",),
    "planner.experience.step": ("Step",),
    "planner.agents.strategy": ("AgentContext", "Decision", "Strategy"),
    "worlds.maps.grid_model": ("GridModel",),
    "worlds.maps.lattice.model": ("LatticeModel",),
    "worlds.primitives": ("MotionPrimitives",),
    "worlds.problem": ("Problem",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
_ALIASES = {"Found": "SearchResult", "Mind": "AgentContext"}

if not TYPE_CHECKING:
    __all__ = sorted({*_MODULES, *_ALIASES})

    def __getattr__(name: str) -> Any:
        name = _ALIASES.get(name, name)
        if name not in _MODULES:
            raise AttributeError(f"module 'raycmax' has no attribute {name!r}")
        return getattr(import_module(f"raycmax.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
