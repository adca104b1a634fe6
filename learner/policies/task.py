"""What a learner knows of its environment without stepping it: rewards and endings under any goal."""

from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.common.errors import InputError
from raycmax.common.saving import Saved
from raycmax.common.time_limit import wrapped_time_limit
from raycmax.learner.policies.rows import INFO, VERDICTS, Rows, infos, length, take
from raycmax.learner.policies.spaces import Spaces

_DEFAULT_HORIZON = 500
_CHECKED_ROWS = 7
_NESTED = (gymnasium.spaces.Dict, gymnasium.spaces.Tuple)


class Task(Saved):
    saved = ("success_ends", "infos_by_row", "checked")

    def __init__(self, env: Any, horizon: int | None = None, tolerance: float | None = None) -> None:
        self.spaces, self.tolerance = Spaces.of(env), tolerance
        own_limit = getattr(env.spec, "max_episode_steps", None) or wrapped_time_limit(env)
        own_limit = own_limit or member_of(env, "max_episode_steps")
        self.horizon: int = horizon or own_limit or _DEFAULT_HORIZON
        self._compute_reward, self._compute_terminated = (
            member_of(env, name) for name in ("compute_reward", "compute_terminated")
        )
        self.success_ends = self.infos_by_row = self.checked = False

    def require_rewards(self, algorithm: str) -> None:
        if self._compute_reward is None and self.tolerance is None:
            raise InputError(
                f"{algorithm} needs the environment's compute_reward(achieved_goal, desired_goal, info); "
                "or set goal_tolerance, for a reward of 0 within that distance and otherwise -1"
            )

    def rewards(self, achieved: Array, goals: Array, rows: Rows) -> Array:
        """(B, G), (B, G) and the rows' infos -> (B,)."""
        if self.tolerance is not None or self._compute_reward is None:
            distances = np.linalg.norm(achieved - goals, axis=1)
            return np.asarray((distances <= (self.tolerance or 0.0)) - 1.0, np.float32)
        info: Any = infos(rows)
        if self.infos_by_row:
            info = np.array([take(info, row) for row in range(len(goals))])
        return np.asarray(self._compute_reward(*self._native(achieved, goals), info), np.float32)

    def _native(self, *goals: Array) -> list[Array]:
        space = self.spaces.observation_space["desired_goal"]
        if isinstance(space, gymnasium.spaces.Discrete):
            return [batch.argmax(axis=1) + space.start for batch in goals]
        kind = np.result_type(space.dtype or np.float32)
        shaped = [batch.reshape(len(batch), *(space.shape or (-1,))) for batch in goals]
        return [(batch if kind.kind == "f" else np.rint(batch)).astype(kind) for batch in shaped]

    def reached(self, rows: Rows) -> Bools:
        """(B,) whether each step earns as much as one that ends exactly on its goal."""
        goals = rows["goal"]
        return np.asarray(
            self.rewards(rows["next_achieved"], goals, rows) >= self.rewards(goals, goals, rows)
        )

    def succeeded(self, episode: Rows) -> bool | None:
        """At its last step. None if the environment has no notion of success."""
        for name in VERDICTS:
            if INFO + name in episode:
                return bool(episode[INFO + name][-1].all())
        if not self.spaces.goals:
            return None
        try:
            self.check(episode)
        except InputError:  # a learner that needs the rewards has said so by now
            return None
        return bool(self.reached(take(episode, slice(-1, None)))[0])

    def with_falls(self, episode: Rows) -> Rows:
        """Adds `fell`: the endings that have nothing to do with the goal, and so survive relabelling."""
        self.check(episode)
        won = bool(episode["terminated"][-1] and self.succeeded(episode))
        self.success_ends |= won
        return episode | {"fell": episode["terminated"] & (not won)}

    def ends(self, rows: Rows) -> Bools:
        """(B,) true terminations under the rows' goals. A time limit is none."""
        return np.asarray(rows["fell"] | self.reached(rows) if self.success_ends else rows["fell"])

    def check_at_reset(self, env: Any, seed: int) -> None:
        """Before any real step, unless the reward needs an info that only a step brings."""
        seen = self.spaces.percept(env.reset(seed=seed)[0])
        with suppress(KeyError):
            self.check({"next_achieved": seen["achieved"], "goal": seen["goal"]})
        self.checked = False

    def check(self, episode: Rows) -> None:
        """That `compute_reward` gives the same for a batch as for its rows, and how it wants infos."""
        if self.checked or self._compute_reward is None or self.tolerance is not None:
            return
        if isinstance(self.spaces.observation_space["desired_goal"], _NESTED):
            raise InputError(
                "the environment's goals are dictionaries or tuples, which compute_reward cannot take in "
                "batches; set goal_tolerance, for a reward by their distance"
            )
        rows = take(episode, np.arange(_CHECKED_ROWS) % length(episode))
        achieved = rows["next_achieved"]
        goals = np.where(np.arange(_CHECKED_ROWS)[:, None] % 2, achieved, rows["goal"])
        singles = [
            (*pair, take(infos(rows), row))
            for row, pair in enumerate(zip(*self._native(achieved, goals), strict=True))
        ]
        wanted = np.array([self._compute_reward(*single) for single in singles], np.float32).ravel()
        faults = []
        for self.infos_by_row in (False, True):
            try:
                got = self.rewards(achieved, goals, rows)
            except Exception as error:  # a user's function may fail in any way
                faults.append(f"raises {type(error).__name__}: {error}")
                continue
            if got.shape == (_CHECKED_ROWS,) and np.allclose(got, wanted, atol=1e-5):
                break
            faults.append(f"gives {got.tolist()}, but {wanted.tolist()} one by one")
        else:
            raise InputError(
                f"the environment's compute_reward cannot take batches: "
                f"for {_CHECKED_ROWS} goals it {faults[0]}. "
                "Make it work along the last axis, as np.linalg.norm(achieved - desired, axis=-1) does"
            )
        with suppress(NotImplementedError, TypeError):
            self.success_ends |= bool(self._compute_terminated(*singles[1]))
        self.checked = True


def member_of(env: Any, name: str) -> Any:
    """From the outermost wrapper that has it, or None."""
    try:
        return env.get_wrapper_attr(name)
    except AttributeError:
        return None
