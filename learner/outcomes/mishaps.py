"""Blames each contact and fall under continuous controls on a place, a manner, or the motion."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.experience.step import STALLED, links, own_steps
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.control import recall
from raycmax.planner.outcomes.motion import Motion
from raycmax.planner.outcomes.motion_inputs import MOTION
from raycmax.planner.outcomes.patches import PATCHES, Patches
from raycmax.planner.outcomes.trust import TRUST


class _Constants(NamedTuple):
    coasting: int = 3
    """Steps after which a loss of speed shows as a loss of way."""
    same: float = 1.0
    """Contacts so many typical moves apart, and facing alike, are one."""
    alike: float = 0.8
    """The cosine of that."""
    radii: tuple[float, float] = (4.0, 16.0)
    task_share: float = 0.08
    """How far a lone contact's obstacle is expected to reach: that share of the longest task, within
    these."""
    core: float = 0.6
    """The share of that in which it nearly surely is."""
    least_lack: float = 0.05
    blow: float = 1.0
    """A step that lacks less than the first shows no direction. One that lacks the second has hit something
    new."""
    growth: float = 0.5
    """A patch's radius gains this share of the distance to the furthest contact that lines up with it."""
    fall_weight: float = 100.0
    """In contacts. No detour is as bad as to fall there again."""
    most: int = 300
    recent: int = 10_000
    """Of the contacts, and of the steps that show where the way is free."""
    usual: float = 0.25
    """A fall in a manner this near a much-used one is not the manner's fault."""
    safe_share: float = 0.75
    """Of the way from the usual manner to that of a fall."""
    balking: int = 30
    slow: float = 0.3
    """A robot that creeps before a place for so many steps of a trip, below that speed, has no way round."""


MISHAPS = _Constants()


def blame(
    model: CheckedModel, motion: Motion, rows: Array, manners: Array
) -> tuple[Patches | None, Floats | None, Ints]:
    """From a log, and the `manners` of steps that went well: patches, excesses, and the steps behind them."""
    assert model.bounds
    body, bad = motion.body, rows["contact"] | rows["fell"]
    clear, bad = rows[-MISHAPS.recent :][~bad[-MISHAPS.recent :]], np.flatnonzero(bad)
    met = rows[bad := bad[unforeseen(model, body, rows[bad])]]
    fatal = manners[:0]
    for row in bad[met["fell"]]:
        fall, past = rows[row : row + 1], rows[: row + 1]
        past = fall if fall["robot"][0] else own_steps(past)[-MOTION.recalled :]
        memory = recall(model, motion, past)[-2:-1]
        move = body.in_own_frame(fall["state"], fall["expected_move"])
        fatal = np.vstack([fatal, motion.manners(model.bounds.commands(fall["control"]), move, memory)])
    found, blamed = excesses(manners, fatal)
    # Where both would explain a fall, both are avoided for as long as that leaves a way.
    falls = met[met["fell"]]
    excused = falls["number"][blamed & (passed(body, falls, clear) | balked(body, falls, clear))]
    return patches_of(model, body, met[~np.isin(met["number"], excused)], clear), found, met["number"]


def lacks(model: CheckedModel, body: Body, expected: Floats, reached: Floats) -> Floats:
    """(N, D) twice -> (N, W) in typical moves, how far the robot will have fallen short of what was
    expected."""
    states = np.concatenate([expected, reached])
    for _ in range(MISHAPS.coasting):
        coasted, costs = body.coast(model, states)
        states = np.where((costs < np.inf)[:, None], coasted, states)
    return np.asarray(np.subtract(*np.split(states[:, body.places], 2)) / body.unit)


def unforeseen(model: CheckedModel, body: Body, rows: Array) -> Bools:
    """Which of these steps ended clear of all that the model knows. The others only show the motion to be
    off."""
    around = np.eye(body.space.axes)[body.places] * body.unit / 2
    ends = rows["next_state"][:, None] + np.vstack([np.zeros(body.space.axes), around, -around])
    return np.asarray(body.admits(model, ends).all(axis=1))


def approaches(model: CheckedModel, body: Body, rows: Array) -> Floats:
    """(M, W) in typical moves, where the robot was shortly before each crash that was its motion's fault."""
    if not len(falls := np.flatnonzero(rows["fell"])):
        return np.zeros((0, len(body.places)))
    falls, previous = falls[~unforeseen(model, body, rows[falls])], links(rows)
    for _ in range(TRUST.reaction // 2):
        falls = np.where(previous[falls] < 0, falls, previous[falls])
    return np.asarray(rows["state"][falls][:, body.places] / body.unit)


def excesses(manners: Array, fatal: Array) -> tuple[Floats | None, Bools]:
    """From the manners of N safe steps and of M falls: `ControlOutcomes.excesses`, and (M,) who made one."""
    found, blamed = [], np.zeros(len(fatal), bool)
    for index, fall in enumerate(fatal if len(manners) else ()):
        way = fall - (usual := np.median(manners, axis=0))
        shares = (manners - usual) @ way / max(way @ way, 1e-9)
        if np.linalg.norm(way) > MISHAPS.usual and (shares > 1).mean() < 0.05:
            normal = way / (way @ way) / (1 - MISHAPS.safe_share)
            found.append([*normal, normal @ (usual + MISHAPS.safe_share * way)])
            blamed[index] = True
    return np.array(found) if found else None, blamed


def passed(body: Body, rows: Array, clear: Array) -> Bools:
    """Whether any of the `clear` steps has been where each of these ended, in another trip."""
    ends, been = (each["next_state"][:, body.places] / body.unit for each in (rows, clear))
    near = [
        (np.linalg.norm(been - end, axis=1) < MISHAPS.same) & (clear[["robot", "trip"]] != trip)
        for end, trip in zip(ends, rows[["robot", "trip"]], strict=True)
    ]
    return np.array([each.any() for each in near], bool)


def balked(body: Body, rows: Array, clear: Array) -> Bools:
    """Whether a later trip has come to a halt before the place where each of these steps ended."""
    clear = own_steps(clear)
    slow = clear[body.speed((clear["next_state"] - clear["state"]) / body.units) < MISHAPS.slow]
    found = np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        near = body.speed((slow["state"] - row["next_state"]) / body.units) < MISHAPS.radii[1]
        trips = slow["trip"][near & (slow["number"] > row["number"])]
        found[index] = np.bincount(trips).max(initial=0) >= MISHAPS.balking
    return found


def _telling(met: Array, ways: Floats, made: Floats) -> tuple[Bools, Bools]:
    """Which steps show an obstacle, given what they lack (N, W); and which lie the way that the robot was
    going.

    In a run of steps along a wall, friction and rebounds take away from every direction, so a further face
    must have dealt a blow or held the robot. `ways` become the faces.
    """
    lengths, telling = np.linalg.norm(ways, axis=1), met["fell"].copy()
    vague = telling.copy()
    order = np.argsort(met["robot"], kind="stable")
    for run in np.split(order, np.flatnonzero(links(met)[order] < 0)[1:]):
        faces = ways[:0]
        for row in run[lengths[run] > MISHAPS.least_lack]:
            along = faces @ ways[row]
            # A face only pushes, so it cannot explain a stop at the one opposite.
            rest = ways[row] - (nnls(faces.T, ways[row])[0] @ faces if len(faces) else 0)
            size = float(np.linalg.norm(rest))
            held = size > MISHAPS.least_lack and abs(made[row] @ rest) < STALLED * size**2
            if not len(faces) or size > MISHAPS.blow or held:
                faces, ways[row], telling[row] = np.vstack([faces, rest / size]), rest, True
            elif along.max() > MISHAPS.least_lack and (
                along.max() > MISHAPS.alike * lengths[row] or len(faces) > 1
            ):
                ways[row], telling[row] = faces[along.argmax()], True
        if not len(faces) and not met["arrived"][run[0]]:
            telling[run[0]] = vague[run[0]] = True
    return telling, vague


def patches_of(model: CheckedModel, body: Body, met: Array, clear: Array) -> Patches | None:
    """From the steps that `met` something, and those that were `clear` of everything."""
    if not (len(met) and len(body.places)):
        return None
    expected = met["state"] + met["expected_move"]
    ways = lacks(model, body, expected, met["next_state"])
    telling, vague = _telling(met, ways, (met["next_state"] - met["state"])[:, body.places] / body.unit)
    ways[vague] = met["expected_move"][vague][:, body.places] / body.unit
    if not len(met := met[telling]):
        return None
    normals = ways[telling] / np.maximum(np.linalg.norm(ways[telling], axis=1, keepdims=True), 1e-12)
    places = met["next_state"][:, body.places] / body.unit
    # Nothing shows how large obstacles are here, but they tend to be in proportion to the task.
    some = np.concatenate([met, clear])[:: 1 + len(clear) // MISHAPS.most]
    steps_to_go = (
        model.estimate(some["state"].copy(), some["goal"].copy())[0] if some["goal"].size else np.zeros(0)
    )
    way = steps_to_go[steps_to_go < np.inf].max(initial=0) / model.space.unit_cost * body.speeds[-1]
    radius = float(np.clip(MISHAPS.task_share * way, *MISHAPS.radii))
    places -= (PATCHES.depth + 1) * normals * met["fell"][:, None]

    kinds = np.round(np.hstack([places / MISHAPS.same, normals / (2 - 2 * MISHAPS.alike) ** 0.5])) + 0.0
    _, lasts, counts = np.unique(kinds[::-1], axis=0, return_index=True, return_counts=True)
    order = np.argsort(-lasts)[-MISHAPS.most :]
    kept, weights = len(met) - 1 - lasts[order], np.sqrt(counts[order])
    weights[met["fell"][kept]] = MISHAPS.fall_weight
    places, normals, steps = places[kept], normals[kept], met["number"][kept]
    offsets = places - places[:, None]
    gaps, radii = np.linalg.norm(offsets, axis=2), np.full(len(kept), radius)
    askew = np.abs((offsets * normals[:, None]).sum(axis=2))
    lined_up = (normals @ normals.T > MISHAPS.alike) & (askew < 1 + 0.3 * gaps)
    for _ in range(2):
        radii = radius + MISHAPS.growth * (gaps * (lined_up & (gaps < 3 * radii[:, None]))).max(axis=1)

    starts, ends = (clear[name][:, body.places] / body.unit for name in ("state", "next_state"))
    edges, stands = np.zeros((len(kept), 2 * len(body.places), len(body.places))), np.ones(len(kept), bool)
    for index, (place, normal) in enumerate(zip(places, normals, strict=True)):
        if index % 16 == 0:
            pause()
        before, after = (each @ normal - place @ normal - PATCHES.depth / 2 for each in (starts, ends))
        through = np.flatnonzero(before * after < 0)
        asides = ends[through] - place
        asides -= np.outer(asides @ normal, normal)
        # To have come through the very place shows only that things have changed.
        near = np.linalg.norm(asides, axis=1) < MISHAPS.same / 2
        stands[index], asides = not (clear["number"][through[near]] > steps[index]).any(), asides[~near]
        for edge in edges[index]:
            if len(asides):
                edge[:] = asides[np.square(asides).sum(axis=1).argmin()]
                asides = asides[asides @ edge < 0.5 * (edge @ edge)]
    return (
        Patches._make(
            each[stands]
            for each in (
                steps,
                places,
                normals,
                np.full(len(kept), MISHAPS.core * radius),
                radii,
                weights,
                edges,
            )
        )
        if stands.any()
        else None
    )
