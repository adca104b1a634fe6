"""From an arm's log to the objects that it has touched."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.learner.outcomes import guessing
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.arm.balls import ball_tree
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.outcomes.arm import were_stopped
from raycmax.planner.outcomes.guesses import BOX


class _Constants(NamedTuple):
    stride: float = 0.035
    """Radians between the states that stand for a move."""
    grain: float = 0.008
    slack: float = 0.001
    """Balls within so many metres count as one, and are free to within so many."""
    depth: float = 0.004
    """A stopped move would have gone so deep into the object. Otherwise all that lies beside the arm would
    do."""
    most_free: int = 3000
    """States, of which the latest are kept."""
    partly: tuple[float, float] = (0.05, 0.9)
    ahead: float = 0.35
    """An arm that has made between those shares of its move was stopped within that share of it."""
    compared: int = 12
    """The nearest contacts that may be of one object with a new one."""
    explained: float = 0.002
    """A guess explains a contact that it misses by less than so many metres."""
    changed: float = 0.03
    """If earlier trips rule out all but this share of the guesses, the object was not there then."""


TOUCHES = _Constants()


class Touched(NamedTuple):
    """One object."""

    steps: Ints
    """The numbers of the stopped steps that it explains, the one that it was drawn for first."""
    since: int
    """That of the first step in which it was there."""
    boxes: Floats
    refuted: Bools
    """(N, 8) and (N,)."""


@dataclass(frozen=True, eq=False)
class Trail:
    """Logged steps, as the space that they have swept."""

    arm: Arm
    rows: Array

    @cached_property
    def stopped(self) -> Array:
        return np.asarray(self.rows[were_stopped(self.rows)])

    def _shares(self, rows: Array) -> Floats:
        """Of the expected moves. Where a repetition ended badly, the world may have put the arm anywhere."""
        made, meant = (
            self.arm.difference(rows["next_state"], rows["state"]),
            self.arm.positions(rows["expected_move"]),
        )
        return np.asarray((made * meant).sum(axis=1) / ((meant**2).sum(axis=1) + 1e-300) * ~rows["fell"])

    def free_moves(self, rows: Array) -> tuple[Floats, Floats]:
        """(N, J) twice: their starts, and the moves that met nothing."""
        unclear = rows["fell"] | (rows["contact"] & (self._shares(rows) > TOUCHES.partly[1]))
        return self.arm.positions(rows["state"]), self.arm.difference(
            rows["next_state"], rows["state"]
        ) * ~unclear[:, None]

    def stopped_moves(self, rows: Array) -> Floats:
        """(N, 2, J) where each was last free, and the move in which it met something."""
        (starts, made), shares = self.free_moves(rows), self._shares(rows)
        meant = self.arm.positions(rows["expected_move"])
        left, lengths = meant - made, np.linalg.norm([meant, meant - made], axis=2)
        partly = (shares > TOUCHES.partly[0]) & made.any(axis=1)
        left[partly] *= np.minimum(TOUCHES.ahead * lengths[0] / (lengths[1] + 1e-300), 1)[partly, None]
        return np.stack([starts + made, left], axis=1)

    def states_on(self, rows: Array) -> Floats:
        starts, moves = self.free_moves(rows)
        counts = 1 + np.ceil(np.linalg.norm(moves, axis=1) / TOUCHES.stride).clip(max=32).astype(int)
        each = np.arange(len(rows)).repeat(counts)
        shares = (np.arange(len(each)) - (counts.cumsum() - counts)[each]) / np.maximum(counts - 1, 1)[each]
        return np.asarray(starts[each] + shares[:, None] * moves[each])

    @cached_property
    def _free(self) -> dict[int, Floats]:
        return {}

    def free(self, since: int) -> Floats:
        if since not in self._free:
            states = self.states_on(self.rows[self.rows["number"] >= since])[::-1]
            firsts = np.unique(goal_keys(np.round(states / (TOUCHES.stride / 4))), return_index=True)[1]
            balls = self.arm.placed_balls(states[np.sort(firsts)[: TOUCHES.most_free]]).reshape(-1, 4)
            pause()
            balls = balls[np.unique(goal_keys(np.round(balls / TOUCHES.grain)), return_index=True)[1]]
            starts, moves = self.free_moves(self.stopped[self.stopped["number"] >= since])
            balls = np.vstack([balls, *self.arm.placed_balls(starts + moves)])  # here millimetres matter
            pause()
            self._free[since] = ball_tree(balls - [0, 0, 0, TOUCHES.slack])
        return self._free[since]

    def swept(self, rows: Array) -> Floats:
        """(N, 5, M, 4) the balls along each stopped move."""
        starts, moves = self.stopped_moves(rows).swapaxes(0, 1)
        states = starts[:, None] + np.linspace(0, 1, 5)[:, None] * moves[:, None]
        return self.arm.placed_balls(states.reshape(-1, len(self.arm))).reshape(len(rows), 5, -1, 4)

    def clues(self, steps: Ints, since: int) -> guessing.Clues:
        rows = self.stopped[np.searchsorted(self.stopped["number"], steps)]
        sweeps = np.array([_leading(balls) for balls in self.swept(rows)])
        goal = rows["goal"][:1]
        if not goal.size:
            balls = np.zeros((0, 4))
        else:
            balls = (
                np.append(goal[0, :3], 0.02)[None] if self.arm.aims_tip else self.arm.placed_balls(goal)[0]
            )
        return guessing.Clues(sweeps, self.free(since), ball_tree(balls))


def _leading(balls: Floats) -> Floats:
    """(5, M, 4) -> a `ball_tree` of what the move would have pushed into. A ball that hardly moves meets
    nothing."""
    moves = np.linalg.norm(balls[-1] - balls[0], axis=1)
    depth = min(TOUCHES.depth, moves.max() / 2)
    moving = balls[1:, moves >= depth].reshape(-1, 4)
    return ball_tree(moving - [0, 0, 0, depth], balls[1:, :, 0].size)


def with_contact(trail: Trail, known: list[Touched], number: int, rng: np.random.Generator) -> list[Touched]:
    """The objects, of which one explains this stopped step too, unless the arm has since got through
    there."""
    row, held = (
        trail.stopped[trail.stopped["number"] == number],
        [step for each in known for step in each.steps],
    )
    others = trail.stopped[np.isin(trail.stopped["number"], held) & (trail.stopped["number"] != number)]
    nearness = np.linalg.norm(trail.arm.difference(others["state"], row["state"]), axis=1)
    steps = np.append(number, others["number"][np.argsort(nearness, kind="stable")[: TOUCHES.compared]])
    since = max((each.since for each in known), default=0)
    clues, balls = trail.clues(steps, since), trail.swept(row)[0]
    proposed = guessing.proposals(balls[0], balls[-1], rng)
    fresh = guessing.are_free(clues, proposed, rng)
    same_trip = (trail.rows["trip"] == row["trip"]) & (trail.rows["robot"] == row["robot"])
    began = int(trail.rows["number"][same_trip][0])
    if began > since and len(fresh) < TOUCHES.changed * len(proposed):
        recent = clues._replace(free=trail.free(began))
        if len(fresh) < TOUCHES.changed * len(possible := guessing.are_free(recent, proposed, rng)):
            since, clues, fresh = began, recent, possible
    if not len(fresh):
        return known
    earlier = np.vstack([np.zeros((0, BOX)), *(each.boxes for each in known)])
    boxes = guessing.annealed(clues, fresh, earlier, rng)
    steps = np.append(number, others["number"])
    explained = (guessing.misses(boxes, trail.clues(steps, since).sweeps) < TOUCHES.explained).mean(
        axis=0
    ) > 0.75
    new = Touched(steps[explained | (steps == number)], since, boxes, np.zeros(len(boxes), bool))
    rest = [each._replace(steps=each.steps[~np.isin(each.steps, new.steps)]) for each in known]
    return [*(each for each in rest if len(each.steps)), new]


def redrawn(trail: Trail, touched: Touched, rng: np.random.Generator) -> Touched | None:
    """With new guesses in place of those that the arm has since been in. None if too few are left."""
    clues = trail.clues(touched.steps[: TOUCHES.compared + 1], touched.since)
    if len(boxes := guessing.are_free(clues, touched.boxes, rng)) < 4:
        return None
    return touched._replace(
        boxes=guessing.settled(clues, boxes, rng), refuted=np.zeros(len(touched.boxes), bool)
    )
