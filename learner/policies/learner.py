"""What the training loop asks of an algorithm."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError, RaycmaxError
from raycmax.common.saving import Saved
from raycmax.learner.policies.collection import EpisodeSpec, Policy
from raycmax.learner.policies.networks import TrainableNetwork, tensor
from raycmax.learner.policies.rows import Rows, length
from raycmax.learner.policies.settings import TrainingSettings
from raycmax.learner.policies.spaces import Spaces
from raycmax.learner.policies.task import Task
from raycmax.learner.torch_networks import require_device

Play = Callable[[int, bool], list[Rows]]
"""`(episodes, explore)` with the learner's current policy."""


class Learner(Saved, ABC):
    name: ClassVar[str]
    plugin_kind: ClassVar[type | None] = None
    """The base class of the parts that a user may add."""
    relabels: ClassVar[bool] = False
    """Whether it needs the rewards under other goals."""
    saved: ClassVar[tuple[str, ...]] = ("rng", "steps", "updates", "networks")

    def __init__(self, task: Task, settings: TrainingSettings, plugins: Sequence[Any] = ()) -> None:
        require_device(settings.device)
        self.task, self.spaces, self.settings = task, task.spaces, settings
        self.check(task.spaces)
        self.plugins, kind = plugins, self.plugin_kind
        for plugin in plugins:
            if not (kind and isinstance(plugin, type) and issubclass(plugin, kind)):
                takes = f"subclasses of raycmax.{kind.__name__} as" if kind else "no"
                raise InputError(f"{self.name} takes {takes} plugins, not {plugin!r:.80}")
        self.discount = 1 - 1 / task.horizon if settings.discount is None else settings.discount
        self.rng = np.random.default_rng([settings.seed, 5])
        self.steps = self.updates = 0
        self.networks: dict[str, TrainableNetwork] = {}
        self._figures: dict[str, list[float]] = defaultdict(list)
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Make the networks and the stores."""

    def check(self, spaces: Spaces) -> None:
        """Raise an `InputError` if the environment does not suit."""

    def begin(self) -> None:
        """Read the files that the settings name. A resumed run has their content already."""

    def earlier_training(self) -> Path | None:
        """The folder of a training whose learner's state `warm_start` should be given."""
        return None

    def warm_start(self, state: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def suits(self, spaces: Spaces) -> bool:
        """Whether the trained policy can act in an environment with these spaces."""
        return spaces.sizes == self.spaces.sizes

    def order(self, spec: EpisodeSpec, index: int) -> EpisodeSpec:
        """Complete an episode's spec. `index` counts them. Without exploration nothing may change."""
        return spec

    @abstractmethod
    def policy(self) -> Policy: ...

    def policy_version(self) -> int | None:
        """While this stays the same, so does the policy. None promises nothing."""
        return None

    def take_in(self, specs: Sequence[EpisodeSpec], episodes: Sequence[Rows]) -> None:
        self.steps += sum(map(length, episodes))
        self.learn(specs, episodes)
        for name, network in self.networks.items():
            if not network.weights.sum().isfinite():
                raise self._diverged(f"{name} network")

    @abstractmethod
    def learn(self, specs: Sequence[EpisodeSpec], episodes: Sequence[Rows]) -> None: ...

    def succeeded(self, spec: EpisodeSpec, episode: Rows) -> bool | None:
        return self.task.succeeded(episode)

    def reported(self, success_rate: float) -> None:
        """Hears the success rate of each progress record."""

    def findings(self, play: Play) -> dict[str, Any]:
        """JSON values for the result and the report."""
        return {}

    def files_to_come(self) -> list[Path]:
        """The paths of `files`, so that a bad one is refused before the first step."""
        return []

    def files(self) -> dict[Any, dict[str, Array]]:
        """Arrays to write at the end, by the path of their .npz file."""
        return {}

    def log(self, name: str, value: Any) -> None:
        self._figures[name].append(number := float(value))
        if not math.isfinite(number):
            raise self._diverged(name)

    def _diverged(self, what: str) -> RaycmaxError:
        return RaycmaxError(
            f"the {what} turned NaN or infinite after {self.steps:,} steps; lower learning_rate, or scale "
            "the rewards. Any checkpoint is from before that"
        )

    def figures(self) -> dict[str, float]:
        """The means of what was logged since the last call."""
        logged, self._figures = self._figures, defaultdict(list)
        return {name: fmean(values) for name, values in logged.items()}

    def add_network(
        self, name: str, build: Callable[[], nn.Module], rate: float | None = None, epsilon: float = 1e-8
    ) -> TrainableNetwork:
        settings = self.settings
        self.networks[name] = TrainableNetwork(
            build, rate or settings.learning_rate, settings.device, self.rng, epsilon
        )
        return self.networks[name]

    def tensor(self, array: Array) -> Tensor:
        return tensor(array, self.settings.device)
