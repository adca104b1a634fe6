"""Telling which real steps met an obstacle. Lengths are in typical steps of the workspace."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.learner.outcomes.change import CHANGE, Volatility
from raycmax.planner.experience.step import STALLED, links
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.obstacles import CONTACT, OBSTACLES, Obstacles, passages
from raycmax.planner.outcomes.places import Workspace
from raycmax.planner.outcomes.point_tree import PointTree


class _Constants(NamedTuple):
    most: int = 500
    """Where every two would be compared, only so many are: the latest, or the nearest."""
    first_doubt: float = 0.6
    """The error that says nothing about obstacles before any step has been seen."""
    least_shortfall: float = 0.1
    """And the one that never does."""
    longest_run: int = 4
    """Of moves that are added up to see a stall through the noise."""
    same_share: float = 0.2
    same_ground: float = 1.5
    """Moves that lack the same share of their length, this near each other, have met mud and no wall."""
    stop_chance: float = 0.98
    """That an obstacle is right ahead of a move that was stopped."""
    short_chance: float = 0.75
    """The same for one that was cut short."""
    old_chance: float = 0.2
    """And for either once things have moved: they tend to be put where they were before."""
    touch_radius: float = 0.5
    """A touch marks only its own place. Taken for a wall ahead, each graze would close a corridor."""
    link: float = 3.0
    """Contacts within this many radii may be of one wall."""
    growth: float = 0.4
    """A radius gains this share of the distance to the furthest of those."""


CONTACTS = _Constants()


def cut_short(expected: Floats, real: Floats, previous: Ints, doubt: float) -> tuple[Bools, Bools]:
    """Which of N moves (N, W) were cut short, and which of those stopped.

    `previous` (N,) is the move that each continues, or -1, and `doubt` is what noise explains.
    """
    short, stopped = _lacking(expected, real, doubt)
    # The noise of consecutive moves cancels, so their sum shows a stall that none of them does alone.
    hidden = ~short & (np.linalg.norm(expected, axis=1) < 2 * doubt)
    moves, earlier = np.stack([expected, real]), previous
    joined, sums = hidden.copy(), moves.copy()
    for _ in range(1, CONTACTS.longest_run if hidden.any() else 1):
        joined &= (earlier >= 0) & hidden[earlier]
        sums, earlier = sums + moves[:, earlier], previous[earlier]
        stopped |= joined & _lacking(sums[0], sums[1], doubt)[1]
    return short | stopped, stopped


def _lacking(expected: Floats, real: Floats, doubt: float) -> tuple[Bools, Bools]:
    lack = np.linalg.norm(expected - real, axis=1)
    # How far each went towards what it lacks. A push from the side takes nothing away, and is no contact.
    meant, made = (
        ((expected - real) * move).sum(axis=1) / np.maximum(lack, 1e-12) for move in (expected, real)
    )
    least = np.maximum(max(doubt, CONTACTS.least_shortfall), STALLED * np.linalg.norm(expected, axis=1))
    short = (lack > least) & (meant > lack / 2)
    return short, short & (made < STALLED * meant)


def latest_of_each(points: Floats) -> Bools:
    """(N, E) -> (N,). Those that round alike are one failure, and only so many repeats of it count."""
    kinds = np.unique(np.round(points) + 0.0, axis=0, return_inverse=True)[1]
    order = np.argsort(kinds, kind="stable")
    later = np.empty(len(kinds), np.int64)
    later[order] = np.searchsorted(kinds[order], kinds[order], side="right") - np.arange(len(kinds))
    return later <= OBSTACLES.most_repeats


class ContactSearch:
    """Finds the contacts among N measured steps."""

    def __init__(
        self, model: CheckedModel, rows: Array, steps: Floats, workspace: Workspace, spread: Floats
    ) -> None:
        self.model, self.rows, self.steps, self.workspace = model, rows, steps, workspace
        self.starts, self.ends = (self.workspace(model, rows[name]) for name in ("state", "next_state"))
        nudged = self.workspace(model, rows["next_state"][-1] + np.diag(spread))
        # Axes that move without the workspace, such as those of a finger that pushes a block.
        probes = self.workspace(model, rows["next_state"][-1] + np.diag(0.01 * self.steps))
        self.others = (probes == self.ends[-1]).all(axis=1) & (model.space.periods == 0)
        noise = np.linalg.norm(nudged - self.ends[-1]) / np.sqrt(max(1, self.ends.shape[1]))
        self.doubt = float((OBSTACLES.deviations + 1) * noise)
        self.core = max(OBSTACLES.core, float(OBSTACLES.deviations * noise))
        self.lacks, self.met = np.zeros_like(self.ends), self.ends
        """(N, W) what each move lacks, and where it would have met the cause."""
        self.passages = np.zeros((len(rows), 2), np.int64)
        self.own = rows["robot"] == 0
        """Of the others, each one's own robot has told whether it met something."""
        self.touched = np.zeros(len(rows), bool)
        """Steps that lack nothing, although a bumper met something. That may lie to any side."""

    def judge(self, misses: Floats) -> tuple[Bools, Bools]:
        """Which steps were cut short and which stopped, given what remains (N, K) of their errors."""
        expected = self.workspace(self.model, self.rows["next_state"] - misses[:, :-1] * self.steps)
        self.lacks, made = expected - self.ends, self.ends - self.starts
        self.lacks[self.rows["fell"]] = made[self.rows["fell"]]
        moving = (np.linalg.norm(made, axis=1) > STALLED) & self.own
        usual = np.median(np.linalg.norm(self.lacks[moving], axis=1)) if moving.sum() > 2 else 0.0
        doubt = max(self.doubt, OBSTACLES.deviations * usual) + CONTACTS.first_doubt / max(self.own.sum(), 1)
        short, stopped = cut_short(expected - self.starts, made, links(self.rows), doubt)
        # An obstacle holds the whole robot back. If the rest went on as expected, it has missed its load.
        rest = (self.model.space.difference(self.rows["next_state"], self.rows["state"]) / self.steps)[
            :, self.others
        ]
        went, off = np.linalg.norm(rest, axis=1), np.linalg.norm(misses[:, :-1][:, self.others], axis=1)
        held = ((went < STALLED) | (off > STALLED * went)) & self.own
        # A bumper leaves no doubt that something was met, but only the poses tell a stop from a graze.
        bumped = (self.rows["bumped"] | (self.rows["contact"] & ~self.own)) & ~self.rows["fell"]
        lacking, halted = _lacking(expected - self.starts, made, 0.0)
        lacking |= bumped & (np.linalg.norm(self.lacks, axis=1) > max(doubt, CONTACTS.least_shortfall))
        self.touched = bumped & ~lacking
        # A move may slide along a wall and end beyond it, in a doorway. It met the wall on its expected way.
        meant, went = (((end - self.starts) * self.lacks).sum(axis=1) for end in (expected, self.ends))
        met = self.starts + (went / np.maximum(meant, 1e-12)).clip(0, 1)[:, None] * (expected - self.starts)
        slid = lacking & (meant > 0) & (np.linalg.norm(met - self.ends, axis=1) > doubt)
        self.met = np.where((slid & ~self.rows["fell"])[:, None], met, self.ends)
        self.lacks[self.touched] = (expected - self.starts)[self.touched]
        return (short & held) | bumped, (stopped & held) | (bumped & halted)

    def _normals(self, chosen: Bools | Ints) -> Floats:
        lacks = self.lacks[chosen]
        return np.asarray(lacks / np.maximum(np.linalg.norm(lacks, axis=1, keepdims=True), 1e-12))

    def passed_later(self, short: Bools) -> Bools:
        """Whether the robot has since been where each step that was cut short had met something."""
        depths = max(self.core, 1.5 * self.doubt) * ~self.touched[short, None]
        ahead = self.met[short] + depths * self._normals(short)
        free = self._untouched()
        self.passages[short] = passages(
            ahead, self.starts[free], self.ends[free], self.rows["number"][free], self.core / 2
        )
        return np.asarray(self.passages[:, 1] > self.rows["number"])

    def _untouched(self) -> Bools:
        """Steps that show free space. The one after a touch begins at the obstacle, wherever that is."""
        return np.asarray(~(self.touched | np.append(self.touched, False)[links(self.rows)]))

    def slowed(self, short: Bools) -> Bools:
        """Which of these moves lack the same share of their length as one beside them, as in mud."""
        rows, found = np.flatnonzero(short)[-CONTACTS.most :], np.zeros_like(short)
        made, lacks = (np.linalg.norm(ways[rows], axis=1) for ways in (self.ends - self.starts, self.lacks))
        shares, ends = made / (made + lacks), self.ends[rows]
        alike = (np.abs(shares[:, None] - shares) < CONTACTS.same_share) & (
            np.linalg.norm(ends[:, None] - ends, axis=2) < CONTACTS.same_ground
        )
        found[rows] = alike.sum(axis=1) > 1
        return found

    def expired(self, stopped: Bools, trip_starts: tuple[int, ...]) -> int:
        """The step up to which contacts are old, given how often these stops were where a way had been."""
        numbers = self.rows["number"].copy()
        began = np.array((0, *trip_starts))[np.searchsorted(trip_starts, numbers)]
        known = stopped & (self.passages[:, 0] > 0) & (self.passages[:, 0] <= began)
        if known.sum() <= CHANGE.flukes:
            return 0
        latest = slice(-CONTACTS.most, None)
        visits = passages(self.ends[latest], self.starts, self.ends, numbers, OBSTACLES.free_radius)[:, 0]
        tries = max(int(known.sum()), round(len(numbers) * np.mean(visits <= began[latest])))
        lifetime = Volatility(len(numbers) - tries, (stopped & ~known).sum(), tries, known.sum()).lifetime
        return trip_starts[-int(lifetime)] if lifetime <= len(trip_starts) else 0

    def obstacles(self, standing: Bools, stopped: Bools, refuted: Bools, fresh: Bools) -> Obstacles | None:
        # The bumper is still pressed as the robot leaves what it has hit, and that is no second obstacle.
        leaving = self.touched & np.append(self.rows["bumped"] & ~self.touched, False)[links(self.rows)]
        rows, chosen = self.rows, np.flatnonzero(standing & ~leaving)
        alike = np.column_stack(
            [self.ends[chosen] / OBSTACLES.core, self._normals(chosen), rows["fell"][chosen]]
        )
        chosen = chosen[latest_of_each(alike)]
        if not (len(chosen) and self.workspace.exists):
            return None
        contacts = np.zeros(len(chosen), CONTACT)
        contacts["step"], contacts["fell"] = rows["number"][chosen], rows["fell"][chosen]
        contacts["stopped"], contacts["worked"] = (
            (stopped | rows["fell"])[chosen],
            self.passages[chosen, 0] > 0,
        )
        # Where moves that were cut short have mostly led on after all, they tell of mud or of a poor model.
        sure, touched = 1 + (standing & stopped).sum(), self.touched[chosen]
        reliability = np.where(touched, 1, sure / (sure + (refuted & ~self.touched).sum()))
        contacts["weight"] = np.where(
            contacts["stopped"], CONTACTS.stop_chance, CONTACTS.short_chance * reliability
        )
        contacts["stopped"] &= fresh[chosen]
        contacts["weight"][~fresh[chosen]] = CONTACTS.old_chance
        normals, clear = self._normals(chosen), fresh & ~rows["fell"] & self._untouched()
        places = self.met[chosen] - self.core * normals * (rows["fell"] | self.touched)[chosen, None]
        free = np.concatenate(
            [(self.starts + share * (self.ends - self.starts))[clear] for share in (0, 1 / 3, 2 / 3)]
        )
        pause()
        contacts["radius"] = CONTACTS.touch_radius
        if not touched.all():
            contacts[~touched] = _joined_into_walls(contacts[~touched], places[~touched], normals[~touched])
        visited, outdated = np.tile(rows["number"][clear], 3), np.zeros(len(free), bool)
        for contact, place in zip(contacts[contacts["worked"]], places[contacts["worked"]], strict=True):
            near = np.linalg.norm(free - place, axis=1) < 3 * contact["radius"]
            outdated |= near & (visited < contact["step"])
        pause()
        return Obstacles(contacts, normals, PointTree.of(places), PointTree.of(free[~outdated]), self.core)


def _joined_into_walls(contacts: Array, places: Floats, normals: Floats) -> Array:
    """Contacts in one place confirm each other, and those that line up reach further."""
    others = cKDTree(places).query(places, range(1, 1 + min(len(places), CONTACTS.most)))[1]
    ways = places[:, None] - places[others]
    gaps, alike = (
        np.linalg.norm(ways, axis=2),
        (normals[:, None] * normals[others]).sum(axis=2) > OBSTACLES.slant,
    )
    confirmed = 1 - np.exp(((alike & (gaps < 1)) * np.log1p(-contacts["weight"])[others]).sum(axis=1))
    contacts["weight"] = np.minimum(confirmed, 1 - OBSTACLES.negligible)
    askew = np.abs((ways * (normals[:, None] + normals[others])).sum(axis=2)) / 2
    # Each of the two normals is uncertain.
    lined_up, contacts["radius"] = alike & (askew <= 2 * OBSTACLES.slant * gaps), OBSTACLES.radius
    for _ in range(2):
        near = lined_up & (gaps < CONTACTS.link * contacts["radius"][:, None])
        contacts["radius"] = OBSTACLES.radius + CONTACTS.growth * (gaps * near).max(axis=1)
    return contacts
