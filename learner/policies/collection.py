"""Running a policy through an episode. It is a job for the pool, whose model is the environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.learner.policies.rows import INFO, VERDICTS, Rows
from raycmax.learner.policies.spaces import Spaces
from raycmax.planner.snapshot import Snapshot

Actor = Callable[[Rows], dict[str, Any]]
"""One row of what is seen -> the step's `action`, and whatever else the learner wants recorded."""
_LARGEST_INFO = 64


@dataclass(frozen=True)
class EpisodeSpec:
    """One episode. The seed decides the reset and every random choice, wherever it is run."""

    seed: int
    limit: int
    explore: bool
    context: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """What the policy is told throughout, such as a skill."""
    options: Mapping[str, Any] | None = None
    """For the environment's `reset`."""

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])


class Policy(ABC):
    """A frozen copy of what a learner acts by. It is picklable."""

    spaces: Spaces

    @abstractmethod
    def actor(self, spec: EpisodeSpec) -> Actor:
        """With fresh memory."""


def run_episode(env: Any, snapshot: Snapshot, spec: EpisodeSpec) -> Rows:
    policy: Policy = snapshot.parts["policy"]
    spaces, act = policy.spaces, policy.actor(spec)
    options = {} if spec.options is None else {"options": dict(spec.options)}
    seen, steps, infos = [spaces.percept(env.reset(seed=spec.seed, **options)[0])], [], []
    for count in range(1, spec.limit + 1):
        step = act(seen[-1])
        observation, reward, terminated, truncated, info = env.step(spaces.to_env(step["action"]))
        ends = {"terminated": bool(terminated), "truncated": bool(truncated) or count == spec.limit}
        steps.append({**step, **ends, "reward": np.float32(np.asarray(reward).item())})
        seen.append(spaces.percept(observation))
        infos.append(_numbers_in(info))
        if terminated or truncated:
            break
    episode = {name: np.array([step[name] for step in steps]) for name in steps[0]}
    for name in seen[0]:
        column = np.concatenate([percept[name] for percept in seen])
        episode |= {name: column[:-1]} | ({} if name == "goal" else {f"next_{name}": column[1:]})
    _require_finite(episode, spec)
    for name, last in infos[-1].items():  # some, such as is_success, come only with the last step
        values = [info.get(name, np.zeros_like(last)) for info in infos]
        if all(value.shape == last.shape for value in values):
            episode[INFO + name] = np.array(values)
    return episode | {"context": np.tile(spec.context, (len(steps), 1))}


def _numbers_in(info: Mapping[str, Any]) -> dict[str, Array]:
    # In any form, or the rewards would be asked in place of an environment that has said no.
    verdicts = {name: np.array(np.all(info[name])) for name in VERDICTS if info.get(name) is not None}
    return verdicts | {
        str(name): np.array(value)
        for name, value in info.items()
        if isinstance(value, Real | np.bool_)
        or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size <= _LARGEST_INFO)
    }


def _require_finite(episode: Rows, spec: EpisodeSpec) -> None:
    for name in ("observation", "goal", "next_observation", "next_achieved", "reward"):
        if name in episode and not np.isfinite(episode[name]).all():
            step = np.argwhere(~np.isfinite(episode[name]))[0, 0] + 1
            raise InputError(
                f"the environment's {name.replace('_', ' ')} holds NaN or inf at step {step} "
                f"after reset(seed={spec.seed})"
            )
