"""The .npz file of demonstrations. docs/learners.md describes it. Reading runs no pickle."""

from pathlib import Path

import numpy as np

from raycmax.common.arrays import Array, Ints
from raycmax.common.errors import InputError
from raycmax.learner.policies.rows import INFO, Rows
from raycmax.learner.policies.spaces import GOAL_KEYS, Spaces

_NEEDED = (*GOAL_KEYS.values(), "action")


def read_demonstrations(path: Path, spaces: Spaces) -> list[Rows]:
    try:
        return _episodes(_arrays(path), spaces)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _arrays(path: Path) -> dict[str, Array]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"the demonstrations cannot be read: {error.strerror}") from None
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            known = (*_NEEDED, "lengths", "terminated")
            arrays = {name: archive[name] for name in archive if name in known or name.startswith(INFO)}
            found = ", ".join(archive) or "nothing"
    except Exception as error:  # the zip and array readers each have several of their own
        raise InputError(f"it is damaged, or not an .npz file of plain arrays ({error})") from None
    if missing := [name for name in _NEEDED if name not in arrays]:
        raise InputError(f"demonstrations need the arrays {', '.join(missing)}; the file holds {found}")
    for name, array in arrays.items():
        if (
            not isinstance(array, np.ndarray)
            or array.dtype.kind not in "biuf"
            or not (np.abs(array.astype(np.float64)) <= np.finfo(np.float32).max).all()
        ):
            raise InputError(f"{name} must hold finite numbers")
    return arrays


def _lengths(arrays: dict[str, Array]) -> Ints:
    if "lengths" not in arrays:
        if (shape := arrays["observation"].shape) and len(shape) < 3:
            raise InputError(
                f"observation has the shape {shape}; it should be (episodes, steps + 1, entries), "
                "or else an array `lengths` must give each episode's steps"
            )
        arrays["lengths"] = np.full(shape[:1], shape[1] - 1 if shape else 0)
    lengths = arrays["lengths"].ravel()
    if not len(lengths) or (lengths < 1).any() or (lengths % 1).any():
        raise InputError(
            "there must be at least one episode, and each needs a whole number of steps, 1 or more"
        )
    return lengths.astype(np.int64)


def _cut(name: str, array: Array, counts: Ints, width: int | None) -> list[Array]:
    """Into episodes of `counts` rows, from a row for each or from rows that follow one another."""
    rows = int(counts.sum())
    stacked = array.shape[:2] == (len(counts), counts[0]) and (counts == counts[0]).all()
    if not (stacked or array.shape[:1] == (rows,)) or (width is not None and array.size != rows * width):
        entries = "" if width is None else f" of {width} entries"
        raise InputError(
            f"{name} has the shape {array.shape}, but this environment and {len(counts)} episodes "
            f"need {rows} rows{entries} in all. An episode has one observation more than it has actions"
        )
    shape = (width,) if width is not None else array.shape[2 if stacked else 1 :]
    return np.split(array.reshape(rows, *shape), counts.cumsum()[:-1])


def _episodes(arrays: dict[str, Array], spaces: Spaces) -> list[Rows]:
    lengths = _lengths(arrays)
    widths = {"observation": spaces.observations, "achieved": spaces.goals, "goal": spaces.goals}
    seen = {
        name: _cut(key, arrays[key].astype(np.float32), lengths + 1, widths[name])
        for name, key in GOAL_KEYS.items()
    }
    actions = _cut("action", arrays["action"], lengths, 1 if spaces.discrete else spaces.actions)
    infos = {
        name: _cut(name, array, lengths, None) for name, array in arrays.items() if name.startswith(INFO)
    }
    terminated = arrays.get("terminated", np.zeros(len(lengths))).ravel()
    if len(terminated) != len(lengths):
        raise InputError(f"terminated needs one flag for each of the {len(lengths)} episodes")
    episodes = []
    for index, steps in enumerate(lengths):
        taken, last = spaces.from_env(actions[index]), np.arange(steps) == steps - 1
        if spaces.discrete and (
            (actions[index] % 1).any() or taken.min() < 0 or taken.max() >= spaces.actions
        ):
            raise InputError(f"episode {index} has an action that is not in {spaces.action_space}")
        episode = {name: columns[index][:-1] for name, columns in seen.items()}
        episode |= {f"next_{name}": seen[name][index][1:] for name in ("observation", "achieved")}
        episode |= {name: columns[index] for name, columns in infos.items()}
        # Controllers often ask for more than the limits, which the environment then clips.
        episode["action"] = taken if spaces.discrete else taken.clip(-1, 1)
        episodes.append(episode | {"terminated": last & bool(terminated[index]), "truncated": last})
    return episodes
