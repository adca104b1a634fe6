"""The solver for arms. Several ways are found and shortened, and the cheapest is cut into steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import Stuck
from raycmax.planner.outcomes.arm import ArmOutcomes, largest_control, were_stopped
from raycmax.planner.outcomes.model import Boldness, Prices
from raycmax.planner.search.joints.attempts import Attempt, Question, Surroundings
from raycmax.planner.search.joints.ends import ends_for, way_out
from raycmax.planner.search.joints.pricing import Ground
from raycmax.planner.search.joints.roadmap import over_roadmap
from raycmax.planner.search.joints.shortening import Way, in_steps, shortened
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.solver import Solver

Share = Callable[[Question, Sequence[Attempt]], list[Any]]
"""Runs the attempts, on the workers if there are any."""


class _Constants(NamedTuple):
    margin: float = 0.01
    """Metres that the arm keeps from known things where it can, beyond what it may stray."""
    collision: float = 100.0
    """In steps of one joint."""
    shares: tuple[float, ...] = (0.0, 0.1, 0.35, 0.75)
    """After a contact, each attempt finds a way that is in at most that share of the guesses at a time."""
    searching: float = 20_000
    shortening: float = 400
    most_searching: float = 125_000
    wary_searching: float = 8_000
    wary_shortening: float = 3_000
    polishing: float = 8_000
    """Checks for one attempt's trees and for its way, without and with guesses; and then for the best way."""
    growth: float = 2.5
    rounds: int = 3
    hopeless: float = 2.0
    """While no way is found, searches grow so. They also do for so many rounds, while each way risks so many
    contacts."""
    straight: float = 1.01
    """The straight way is taken at once if it costs at most so many times its length."""
    same_end: float = 0.1
    """An earlier way serves if it ends within so many radians of an end."""
    haste: float = 0.04
    wary_haste: float = 0.01
    """Ways are first sought with checks so many radians apart, or the second for an arm that strays. The full
    check of the steps seldom fails."""
    checks_an_expansion: int = 2
    retreat: float = 1.0
    retraced: int = 8
    """After a stop the arm backs off by so many steps, along so many of the latest at most."""
    remembered: int = 1000
    """The latest steps, which make the roadmap."""


JOINTS = _Constants()


@dataclass(eq=False)
class JointSolver(Solver):
    """Its plans hold the joints' positions, which on a continuous joint never jump, and the moves between."""

    repeatable: ClassVar[bool] = False
    needs_guidance = False

    @property
    def outcomes(self) -> ArmOutcomes:
        assert isinstance(self.belief.outcomes, ArmOutcomes)
        return self.belief.outcomes

    @cached_property
    def prices(self) -> Prices:
        given = self.settings.collision_cost
        return Prices(0.0, JOINTS.collision * largest_control(self.model) if given is None else given, 0.0)

    @cached_property
    def around(self) -> Surroundings:
        margin = (self.settings["clearance"] or JOINTS.margin) + self.outcomes.stray
        margin = 1e-9 if "margin" in self.settings.switch_off else margin
        return Surroundings(self.outcomes, self.belief.sensed or None, margin, self.prices.collision)

    @cached_property
    def ground(self) -> Ground:
        return self.around.ground()

    def solve(
        self,
        state: Floats,
        boldness: Boldness,
        held: Floats | None = None,
        share: Share | None = None,
        attempt: int = 0,
    ) -> Plan:
        """`held` (N, J) is an earlier way that may still serve. Raises `Stuck` if there is none."""
        arm, ground = self.outcomes.arm, self.ground
        rng = np.random.default_rng([self.settings.seed, attempt])
        exit_ = way_out(self.around, arm.positions(state), largest_control(self.model), rng)
        exit_ = exit_ if len(exit_) > 1 else self._backing_off(exit_[0])
        start = exit_[-1]
        ends = ends_for(self.around, self.model, start, self.aim.goal, held, rng)
        straight = [Way.through(ground, np.array([start, end])) for end in ends[:3]]
        best = min(straight, key=lambda way: way.cost)
        searches = best.cost > JOINTS.straight * straight[0].length
        for haste in (JOINTS.wary_haste if self.outcomes.stray else JOINTS.haste, 0.0):
            question = Question(self.around.margin, self.around.contact, haste, start, ends)
            if searches:
                best = self._best_way(
                    question, self._known_ways(question, straight, held), share or self._here, rng
                )
            way = in_steps(ground, best, question.limits(arm), largest_control(self.model), rng)
            if way.cost < np.inf:
                break
        self.budget.charge(int(ground.work[0] / JOINTS.checks_an_expansion))
        return self.plan_along(
            np.vstack([exit_[:-1], way.states]),
            np.append(np.linalg.norm(np.diff(exit_, axis=0), axis=1), way.prices),
        )

    def _backing_off(self, here: Floats) -> Floats:
        """(N, J) after a stop, a little of the way that the arm has come. Any other may press on the
        object."""
        arm, rows, states = self.outcomes.arm, self.belief.log[-JOINTS.remembered :], [here]
        left = JOINTS.retreat * largest_control(self.model)
        # Under a deadline, it has held still since.
        moves = rows[were_stopped(rows) | (np.abs(rows["expected_move"]).max(axis=1) > left / 100)]
        if self.outcomes.continues(self.model, rows, here) and were_stopped(moves)[-1:].any():
            for row in moves[: -JOINTS.retraced : -1]:
                move = arm.difference(row["state"], states[-1])
                if (length := np.abs(move).max()) > left / 10:
                    states.append(states[-1] + move * min(left / length, 1))
                    left -= length
                if left < largest_control(self.model) / 4 or not row["previous"]:
                    break
        way = np.array(states)
        return way if arm.gaps(way[:-1], way[1:], self.around.cloud).all() else way[:1]

    def plan_along(self, states: Floats, prices: Floats) -> Plan:
        values, belief = np.append(np.cumsum(prices[::-1])[::-1], 0.0), self.belief
        return Plan(states, np.diff(states, axis=0), values, True, "", belief.version, belief.sensings)

    def _here(self, question: Question, attempts: Sequence[Attempt]) -> list[Any]:
        return [question.answer(self.around, attempt) for attempt in attempts]

    def _known_ways(self, question: Question, straight: list[Way], held: Floats | None) -> list[Floats]:
        known = [way.states for way in sorted(straight, key=lambda way: way.cost)[:1] if way.cost < np.inf]
        if (
            held is not None
            and (apart := np.abs(question.ends - held[-1]).max(axis=1)).min() < JOINTS.same_end
        ):
            known.append(np.vstack([question.start, held[1:-1], question.ends[apart.argmin()]]))
        if "roadmap" not in self.settings.switch_off and (found := self._over_roadmap(question)) is not None:
            known.append(found)
        return known

    def _best_way(
        self, question: Question, known: list[Floats], share: Share, rng: np.random.Generator
    ) -> Way:
        """Of those that are `known`, and of those that trees find in rounds of growing effort."""
        wary, ways = bool(len(self.outcomes.boxes)), list[Way]()
        shortening = JOINTS.wary_shortening if wary or self.outcomes.stray else JOINTS.shortening
        searching, shares = (JOINTS.wary_searching, JOINTS.shares) if wary else (JOINTS.searching, (0.0,))
        for done in count(1):
            attempts = [Attempt(int(rng.integers(2**31)), shortening, way) for way in known * (done == 1)]
            attempts += [
                Attempt(int(rng.integers(2**31)), shortening, None, searching, each) for each in shares
            ]
            # One short attempt is over before a worker has heard of it.
            answers = (share if len(shares) > 1 else self._here)(question, attempts)
            self.ground.work[0] += sum(work for _, work in answers)
            ways += [way for way, _ in answers if way]
            surcharge = min((way.cost - way.length for way in ways), default=np.inf)
            if ways and (
                not wary or surcharge <= JOINTS.hopeless * question.contact or done >= JOINTS.rounds
            ):
                break
            if not ways:
                self._require_effort_left()
            # The mildest demand that could not be met is the one most worth more time.
            unmet = [each for each, (way, _) in zip(shares, answers[-len(shares) :], strict=True) if not way]
            missed = max(unmet, default=shares[0] / 2)
            shares = (missed, (missed + 1) / 2) if wary and done < JOINTS.rounds else (np.inf, np.inf)
            searching = min(JOINTS.growth * searching, JOINTS.most_searching)
        best, limits = min(ways, key=lambda way: way.cost), question.limits(self.outcomes.arm)
        if not wary:
            return best
        return min(
            best, shortened(self.ground, best, limits, JOINTS.polishing, rng), key=lambda way: way.cost
        )

    def _require_effort_left(self) -> None:
        if self.ground.work[0] > self.settings.expansions * JOINTS.checks_an_expansion:
            self.budget.charge(self.settings.expansions)
            sensed = ", and sensed points" if self.around.sensed else ""
            raise Stuck(f"no search found a way to the goal, given the scene, the arm and its limits{sensed}")

    def _over_roadmap(self, question: Question) -> Floats | None:
        arm, rows = self.outcomes.arm, self.belief.everyone[-JOINTS.remembered :]
        if not len(rows := rows[~were_stopped(rows)]):
            return None
        states = question.start + arm.difference(
            np.vstack([rows["state"], rows["next_state"]]), question.start
        )
        cells = np.round(states / largest_control(self.model))
        firsts, nodes = np.unique(cells, axis=0, return_index=True, return_inverse=True)[1:]
        return over_roadmap(
            self.ground,
            question.start,
            question.ends,
            states[firsts],
            nodes.reshape(2, -1).T,
            JOINTS.wary_shortening,
        )

    def whole(self, plan: Plan) -> Plan:
        """With states as the robot has them."""
        return replace(plan, states=self.outcomes.states_at(plan.states, self.model.space.axes))

    def resume(self, plan: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        """It holds while there is no news, and no new sensed point makes it much dearer."""
        if plan.version != self.belief.version:
            return None
        if plan.sensings == self.belief.sensings:
            return plan
        way = Way.through(self.ground, plan.states)
        return self.plan_along(*way) if way.cost < plan.cost + largest_control(self.model) else None

    def known_route(self, state: Floats, best_steps: tuple[int, ...]) -> Plan | None:
        """What was travelled is in the roadmap."""
        return None

    def best_trip(self, steps: tuple[int, ...]) -> Plan | None:
        return None
