"""What the outcome model has learned, as plain arrays that a report can draw without the model."""

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.experience.step import own_steps
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.arm import ArmOutcomes
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.obstacles import Obstacles
from raycmax.planner.outcomes.patches import PATCHES, Patches
from raycmax.planner.outcomes.protocol import OutcomeModel
from raycmax.planner.outcomes.smooth import SmoothOutcomes

LATEST_STEPS, MOST_ARROWS, _MOST_PIXELS = 1000, 48, 20_000


def picture_of(model: CheckedModel, fitted: OutcomeModel | None, rows: Array) -> dict[str, Array]:
    """From the log. docs/reports.md describes the entries. A table needs none."""
    if isinstance(fitted, ControlOutcomes):
        return _control_picture(model, fitted, rows)
    if isinstance(fitted, ArmOutcomes):
        return _arm_picture(model, fitted, rows)
    if not isinstance(fitted, SmoothOutcomes):
        return {}
    picture: dict[str, Array] = {}
    rows = rows[rows["model_cost"] < np.inf]
    if known := fitted.obstacles:
        touched = np.isin(rows["number"], known.contacts["step"])
        picture["contacts"] = _positions(model, fitted, rows["next_state"][touched])
        places = fitted.workspace(model, rows["state"]) * fitted.workspace.step
        if (plane := _plane(places, _positions(model, fitted, rows["state"]))) is not None:
            chances, window = _raster(known)
            picture |= {"chances": chances, "window": window * fitted.workspace.step, "plane": plane}
        rows = rows[~touched]
    if len(rows := own_steps(rows[~rows["fell"]])[-LATEST_STEPS:]) and (fitted.residual or fitted.local):
        picture |= _residual(model, fitted, rows)
    return picture


def _positions(model: CheckedModel, fitted: SmoothOutcomes, states: Floats) -> Floats:
    """As in a run's log: in the model's workspace if it has one."""
    if len(states) and model.members.workspace and fitted.workspace.exists:
        return fitted.workspace(model, states) * fitted.workspace.step
    return states


def _plane(places: Floats, positions: Floats) -> Array | None:
    """(2,) which drawn axes the places (N, W) are. Others, such as some goal's, fit on no map."""
    same: Array = np.all(np.isclose(places[:, :, None], positions[:, None]), axis=0)
    return same.argmax(axis=1) if len(same) == 2 and same.any(axis=1).all() else None


def _pixels(centres: Floats, reach: float, side: float) -> tuple[Floats, Floats]:
    """(H, W, 2) the middles of pixels around (M, 2) points, and (2, 2) the corners of what they cover."""
    window = np.array([centres.min(axis=0) - reach, centres.max(axis=0) + reach])
    size = np.ptp(window, axis=0)
    counts = np.ceil(size / max(side, np.sqrt(size.prod() / _MOST_PIXELS))).astype(int)
    shares = np.meshgrid(*((np.arange(count) + 0.5) / count for count in counts))
    return window[0] + size * np.stack(shares, axis=-1), window


def _raster(known: Obstacles) -> tuple[Array, Floats]:
    """(H, W) the chance of a collision, and (2, 2) the corners of what that covers, in steps."""
    pixels, window = _pixels(known.tree.points, 3 * known.contacts["radius"].max(), known.core / 2)
    points = pixels.reshape(-1, 2)
    # Chances belong to moves: these are the shortest that count in full.
    move = np.array([known.core, 0.0])
    chances = known.meet(
        points - 0.75 * move, (points + 0.25 * move)[:, None], np.ones(len(known.contacts), bool)
    )[0]
    return chances.reshape(pixels.shape[:2]).astype(np.float32), window


def corrections_at(model: CheckedModel, fitted: SmoothOutcomes, rows: Array) -> tuple[Floats, Floats, Floats]:
    """For N logged steps: the model's ends, their corrections, and (N, 2) the errors before and after."""
    ends = rows["state"] + rows["model_move"]
    before = model.space.difference(rows["next_state"], ends) / fitted.steps
    after = fitted.misses(model, rows)[:, :-1]
    return ends, (before - after) * fitted.steps, np.linalg.norm([before, after], axis=2).T


def _residual(model: CheckedModel, fitted: SmoothOutcomes, rows: Array) -> dict[str, Array]:
    ends, corrections, errors = corrections_at(model, fitted, rows)
    actions, counts = np.unique(rows["action"], return_counts=True)
    shown = slice(None, None, -(-len(rows) // MOST_ARROWS))
    return {
        "arrows": np.stack([_positions(model, fitted, end[shown]) for end in (ends, ends + corrections)], 1),
        "actions": actions,
        "counts": counts,
        "corrections": np.array([corrections[rows["action"] == action].mean(axis=0) for action in actions]),
        "errors": np.array([np.median(errors[rows["action"] == action], axis=0) for action in actions]),
    }


def patch_states(outcomes: ControlOutcomes, rows: Array) -> Floats:
    """(M, D) for each patch, the state in which it was met, moved to the patch's place."""
    patches, body = outcomes.patches, outcomes.body
    assert patches
    states = rows["next_state"][np.searchsorted(rows["number"], patches.steps).clip(max=len(rows) - 1)]
    states[:, body.places] = patches.places * body.unit
    return np.asarray(states)


def _control_picture(model: CheckedModel, outcomes: ControlOutcomes, rows: Array) -> dict[str, Array]:
    """A correction depends on the steps before it, so each is shown as it was expected at the time."""

    def drawn(states: Floats) -> Floats:
        return model.positions(states) if model.members.workspace else states

    picture, body = dict[str, Array](), outcomes.body
    if len(body.places) > 1 and not model.members.workspace:
        picture["plane"] = body.places[:2]
    if patches := outcomes.patches:
        picture["contacts"], states = drawn(patch_states(outcomes, rows)), rows["state"][-LATEST_STEPS:]
        if (plane := _plane(states[:, body.places], drawn(states))) is not None:
            chances, window = _patch_raster(patches)
            picture |= {"chances": chances, "window": window * body.unit, "plane": plane}
    return picture | (_expectations(model, body.units, rows) if outcomes.motion.network else {})


def _expectations(model: CheckedModel, units: Floats, rows: Array) -> dict[str, Array]:
    rows = own_steps(rows)[-LATEST_STEPS:]
    if not len(rows := rows[~(rows["contact"] | rows["terminated"]) & (rows["model_cost"] < np.inf)]):
        return {}
    ends = rows["state"] + np.array([rows["model_move"], rows["expected_move"]])
    errors = np.linalg.norm(model.space.difference(rows["next_state"], ends) / units, axis=2)
    shown = ends[:, :: -(-len(rows) // MOST_ARROWS)].swapaxes(0, 1)
    return {
        "arrows": model.positions(shown) if model.members.workspace else shown,
        "actions": np.zeros(1, np.int64),
        "counts": np.array([len(rows)]),
        "corrections": (ends[1] - ends[0]).mean(axis=0)[None],
        "errors": np.median(errors, axis=1)[None],
    }


def _arm_picture(model: CheckedModel, outcomes: ArmOutcomes, rows: Array) -> dict[str, Array]:
    """The chances are those that an object is anywhere above or below each pixel."""
    picture = {} if outcomes.misses is None else _expectations(model, model.space.scales, rows)
    if len(boxes := outcomes.boxes):
        pixels, window = _pixels(boxes[..., :2].reshape(-1, 2), boxes[..., 3:6].max(), 0.02)
        (x, y), (yaws, tilts) = (
            np.moveaxis(pixels[:, :, None, None] - boxes[..., :2], -1, 0),
            boxes[..., 6:].transpose(2, 0, 1),
        )
        lengths = boxes[..., 3] * np.abs(np.cos(tilts)) + boxes[..., 5] * np.abs(np.sin(tilts))
        inside = np.abs(x * np.cos(yaws) + y * np.sin(yaws)) <= lengths
        inside &= np.abs(y * np.cos(yaws) - x * np.sin(yaws)) <= boxes[..., 4]
        picture |= {"chances": inside.mean(axis=3).max(axis=2).astype(np.float32), "window": window}
        picture |= {"plane": np.arange(2), "contacts": np.median(boxes[..., :3], axis=1)}
    return picture


def _patch_raster(patches: Patches) -> tuple[Array, Floats]:
    """As `_raster`. A pixel behind a patch has the chance of a move that goes straight through both."""
    pixels, window = _pixels(patches.places, 3 * patches.radii.max(), 0.25)
    points, chances = pixels.reshape(-1, 2), np.zeros(pixels.shape[0] * pixels.shape[1])
    for index, (place, normal) in enumerate(zip(patches.places, patches.normals, strict=True)):
        depths = (points - place) @ normal
        within = np.flatnonzero((depths >= 0) & (depths <= max(PATCHES.depth, patches.radii[index] / 2)))
        fronts = points[within] - depths[within, None] * normal
        alone = Patches._make(part[index : index + 1] for part in patches)
        met = alone.chances(fronts - PATCHES.front * normal, fronts + PATCHES.depth * normal)
        chances[within] = np.maximum(chances[within], met.clip(max=1))
    return chances.reshape(pixels.shape[:2]).astype(np.float32), window
