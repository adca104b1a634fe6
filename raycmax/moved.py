"""Modules and names that a release had elsewhere, and the import hook that keeps them working."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Below `raycmax`, as `module` or `module:name`. Where an old path is now that of another module or of a
# package, it gives the names of both.
MOVED = {
    "cluster.costly_model": "driver.bench.costly_model",
    "cluster.keeper": "cluster.supervisor",
    "cluster.scaling": "driver.bench.scaling_report",
    "cluster.scaling_display": "driver.bench.scaling_display",
    "cluster.scaling_settings": "driver.bench.scaling_settings",
    "driver.background": "driver.core.asynchronous",
    "driver.background:Background": "driver.core.asynchronous:AsynchronousTrainer",
    "driver.cli": "driver.cli.app",
    "driver.cli.reading:plan": "driver.cli.planning:plan",
    "driver.commands": "driver.cli",
    "driver.commands.bench": "driver.cli.bench",
    "driver.commands.reading": "driver.cli.reading",
    "driver.commands.reading:plan": "driver.cli.planning:plan",
    "driver.commands.running": "driver.cli.running",
    "driver.commands.shared": "driver.cli.shared",
    "driver.commands.training": "driver.cli.training",
    "driver.compare": "driver.cli.compare",
    "driver.core": "driver.core.controller",
    "driver.core:Core": "driver.core.controller:Controller",
    "driver.flags": "driver.cli.flags",
    "driver.flags:holds_paths": "common.settings:holds_paths",
    "driver.progress": "driver.cli.progress",
    "driver.signals": "driver.cli.signals",
    "driver.storage.files": "common.files",
    "driver.training.course": "driver.training.spec",
    "driver.training.course:Course": "driver.training.spec:TrainingSpec",
    "learner.policies.actor_critic": "learner.policies.on_policy.actor_critic",
    "learner.policies.bonuses": "learner.policies.skills.bonuses",
    "learner.policies.collection:Order": "learner.policies.collection:EpisodeSpec",
    "learner.policies.dqn": "learner.policies.deep_q.dqn",
    "learner.policies.eva": "learner.policies.deep_q.eva",
    "learner.policies.eva:Recollection": "learner.policies.deep_q.eva:EncodedReplay",
    "learner.policies.haar": "learner.policies.skills.haar",
    "learner.policies.her": "learner.policies.hindsight.her",
    "learner.policies.her_updates": "learner.policies.hindsight.updates",
    "learner.policies.hindsight": "learner.policies.hindsight.relabelling",
    "learner.policies.networks:Trainee": "learner.policies.networks:TrainableNetwork",
    "learner.policies.on_policy": "learner.policies.on_policy.learner",
    "learner.policies.policy_gradient": "learner.policies.hindsight.policy_gradient",
    "learner.policies.ppo": "learner.policies.on_policy.ppo",
    "learner.policies.recurrence:Pieces": "learner.policies.recurrence:Sequences",
    "learner.policies.snn4hrl": "learner.policies.skills.snn4hrl",
    "learner.policies.tdm": "learner.policies.tdm.learner",
    "learner.policies.tdm_control": "learner.policies.tdm.control",
    "learner.policies.tdm_heuristic": "learner.policies.tdm.heuristic",
    "learner.policies.tdm_model": "learner.policies.tdm.model",
    "learner.policies.trpo": "learner.policies.on_policy.trpo",
    "learner.policies.variants": "learner.policies.hindsight.variants",
    "learner.policies.variants.blocks": "learner.policies.hindsight.variants.blocks",
    "learner.policies.variants.curious": "learner.policies.hindsight.variants.curious",
    "learner.policies.variants.demonstration_file": "learner.policies.hindsight.variants.demonstration_file",
    "learner.policies.variants.demonstrations": "learner.policies.hindsight.variants.demonstrations",
    "learner.policies.variants.information": "learner.policies.hindsight.variants.information",
    "learner.policies.variants.invariances": "learner.policies.hindsight.variants.invariances",
    "learner.policies.variants.priorities": "learner.policies.hindsight.variants.priorities",
    "learner.policies.variants.variant": "learner.policies.hindsight.variants.variant",
    "learner.value_learner:Lesson": "learner.value_learner:TrainingStep",
    "planner.adapters": "planner.model.adapters",
    "planner.adapters.mujoco_simulator": "planner.model.adapters.mujoco_simulator",
    "planner.adapters.simulator_model": "planner.model.adapters.simulator_model",
    "planner.adapters.step_model": "planner.model.adapters.step_model",
    "planner.adapters.successor_cache": "planner.model.adapters.successor_cache",
    "planner.adapters.table_model": "planner.model.adapters.table_model",
    "planner.adapters.transitions": "planner.model.adapters.transitions",
    "planner.adapters.wrapper": "planner.model.wrapper",
    "planner.arrays": "common.arrays",
    "planner.calibration": "planner.model.calibration",
    "planner.checked_model": "planner.model.checked_model",
    "planner.corrections": "planner.agents.corrections",
    "planner.errors": "common.errors",
    "planner.experience": "planner.experience.pairs",
    "planner.graphs": "planner.model.graphs",
    "planner.incorrect": "planner.experience.incorrect",
    "planner.keys": "planner.model.keys",
    "planner.localise": "planner.experience.localise",
    "planner.lookahead": "planner.search.lookahead",
    "planner.memory": "planner.agents.memory",
    "planner.memory.agent": "planner.agents.memory.agent",
    "planner.memory.beliefs": "planner.experience.outcomes.beliefs",
    "planner.memory.expectation": "planner.agents.memory.expectation",
    "planner.memory.goal_memory": "planner.agents.memory.goal_values",
    "planner.memory.near_miss": "planner.agents.memory.near_miss",
    "planner.memory.noise": "planner.experience.outcomes.noise",
    "planner.memory.places": "planner.experience.outcomes.places",
    "planner.memory.region": "planner.agents.memory.region",
    "planner.memory.repair": "planner.agents.memory.corridor",
    "planner.memory.repair:repair": "planner.agents.memory.corridor:rejoin",
    "planner.memory.risk": "planner.experience.outcomes.risk",
    "planner.memory.rule": "planner.agents.memory.rule",
    "planner.model": "planner.model.protocol",
    "planner.model_faults": "planner.model.faults",
    "planner.model_faults:Examination": "planner.model.faults:ModelChecker",
    "planner.neighbours": "planner.experience.neighbours",
    "planner.papers": "planner.agents.papers",
    "planner.plan": "planner.search.plan",
    "planner.planning_settings": "planner.settings",
    "planner.replan": "planner.agents.replan",
    "planner.rewards": "planner.model.rewards",
    "planner.saving": "common.saving",
    "planner.scenery": "planner.model.scenery",
    "planner.search.compiled:Treatment": "planner.search.compiled:CompiledRule",
    "planner.search.compiled:has_compiled_form": "planner.model.compiled_form:has_compiled_form",
    "planner.search.forest:Found": "planner.search.forest:SearchResult",
    "planner.search.shortest": "planner.agents.shortest",
    "planner.settings": "common.settings",
    "planner.space": "planner.model.space",
    "planner.step": "planner.experience.step",
    "planner.strategy": "planner.agents.strategy",
    "planner.strategy:Mind": "planner.agents.strategy:AgentContext",
    "planner.values": "planner.search.values",
    "workers.actor:Whereabouts": "workers.actor:ActorLocation",
    "workers.broadcast:Edition": "workers.broadcast:PublishedSnapshot",
    "workers.crew": "workers.actor_group",
    "workers.crew:Crew": "workers.actor_group:ActorGroup",
    "workers.crew:Member": "workers.actor_group:ActorState",
    "workers.shipping:Shipment": "workers.shipping:FileArchive",
    "workers.shipping:Surroundings": "workers.shipping:DriverEnvironment",
    "worlds.bit_flip": "worlds.toy.bit_flip",
    "worlds.cache": "common.cache",
    "worlds.cue": "worlds.toy.cue",
    "worlds.extras": "common.extras",
    "worlds.grid": "worlds.grid.world",
    "worlds.grid_dynamics": "worlds.grid.dynamics",
    "worlds.grid_env": "worlds.grid.env",
    "worlds.grid_ice": "worlds.grid.ice",
    "worlds.grid_map": "worlds.maps.grid_map",
    "worlds.grid_model": "worlds.maps.grid_model",
    "worlds.grid_moves": "worlds.maps.grid_moves",
    "worlds.grid_rooms": "worlds.grid.rooms",
    "worlds.grid_tasks": "worlds.maps.tasks",
    "worlds.grid_walls": "worlds.grid.walls",
    "worlds.images": "worlds.maps.images",
    "worlds.import_path": "common.import_path",
    "worlds.lattice": "worlds.toy.lattice",
    "worlds.lift": "worlds.lift.world",
    "worlds.lift_arm": "worlds.lift.arm",
    "worlds.lift_instance": "worlds.lift.instance",
    "worlds.lift_model": "worlds.lift.model",
    "worlds.maps": "worlds.maps.reading",
    "worlds.movingai": "worlds.maps.movingai",
    "worlds.point_maze": "worlds.toy.point_maze",
    "worlds.point_push": "worlds.toy.point_push",
    "worlds.push": "worlds.push.world",
    "worlds.push_model": "worlds.push.model",
    "worlds.push_table": "worlds.push.table",
    "worlds.queries": "worlds.maps.queries",
    "worlds.ros_map": "worlds.maps.ros_map",
    "worlds.ros_yaml": "worlds.maps.ros_yaml",
    "worlds.text": "common.text",
    "worlds.track": "worlds.track.world",
    "worlds.track_car": "worlds.track.car",
    "worlds.track_layout": "worlds.track.layout",
    "worlds.track_model": "worlds.track.model",
}
_OLD_MODULES = {f"raycmax.{old.partition(':')[0]}" for old in MOVED}


class MovedFinder:
    """An entry of `sys.meta_path` that answers for the old paths alone."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        parent = name.rpartition(".")[0]
        spec = PathFinder.find_spec(name, path) if sys.modules[parent].__name__ == parent else None
        if spec is None or spec.origin is None:  # a folder that only holds old caches has no origin
            return ModuleSpec(name, _Alias(name, ""))
        spec.loader = _StillThere(name, spec.origin)
        return spec


class _StillThere(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_former_name, module.__name__, module)


class _Alias(SourceFileLoader):
    """The old path gives the very module of the new one, so that patching either patches both."""

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        new = sys.modules[old] = import_module(f"raycmax.{MOVED[old.removeprefix('raycmax.')]}")
        vars(new).setdefault("__getattr__", partial(_former_name, old, new))


def _former_name(old: str, module: ModuleType, name: str) -> Any:
    key = old.removeprefix("raycmax.")
    if f"{key}:{name}" in MOVED:
        return resolve_name(f"raycmax.{MOVED[f'{key}:{name}']}")
    if f"{key}.{name}" in MOVED:
        return import_module(f"{old}.{name}")
    # Importing a submodule first asks its package for the name, which must not load anything.
    is_submodule = PathFinder.find_spec(name, vars(module).get("__path__", [])) is not None
    if key in MOVED and not name.startswith("__") and not is_submodule:
        successor = import_module(f"raycmax.{MOVED[key]}")
        if successor is not module:
            return getattr(successor, name)
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
