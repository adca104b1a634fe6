"""The solver for continuous controls. It samples smooth trajectories through the outcome model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.control.escape import ESCAPE, Way, WaySearch
from raycmax.planner.control.foresight import Foresight, foresee
from raycmax.planner.control.pricing import Pricing
from raycmax.planner.control.risks import RISKS, Surroundings
from raycmax.planner.control.sampling import (
    Situation,
    fitted_to,
    hurried,
    recombined,
    smoothed,
    switched,
    varied,
)
from raycmax.planner.outcomes import terrain
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.feedback import Feedback
from raycmax.planner.outcomes.model import Boldness, Prices
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.solver import Solver


class _Constants(NamedTuple):
    samples: int = 96
    least_samples: int = 32
    """Of a round, and where a deadline presses."""
    rounds: int = 2
    first_rounds: int = 6
    """In a decision, and where there is no plan to go on from."""
    switched: int = 6
    """Samples that change over to a command of their own, which small changes would never lead to."""
    following: float = 0.75
    """The share that is steered along the plan. The others may leave its path for good."""
    horizon: tuple[int, int] = (16, 64)
    """The least steps beyond those that it takes to stop, and the most in all."""
    settling: float = 2.0
    """Or so many times those that the body takes to settle, if they are more."""
    least_speed: float = 0.7
    """In typical moves. A horizon that shrank with the speed would lead a slowing robot into a corner."""
    collision: float = 4.0
    """In tasks. A wall that was met is dearer than any likely way round it."""
    longest_route: int = 3000
    route_urgency: float = 2.0
    route_stalls: int = 4
    """A route ends after so many plans in a row that get no further."""


TRAJECTORY = _Constants()


def unrolled(state: Floats, commands: Floats) -> Plan:
    return Plan(state[None], commands, np.zeros(1), False)


@dataclass(eq=False)
class TrajectorySolver(Solver):
    """The actions of its plans are commands (N, U). They go on beyond the goal, to the horizon."""

    _chosen: tuple[Array, Floats] | None = None
    repeatable: ClassVar[bool] = False
    needs_guidance = False

    @property
    def outcomes(self) -> ControlOutcomes:
        assert isinstance(self.belief.outcomes, ControlOutcomes)
        return self.belief.outcomes

    @cached_property
    def prices(self) -> Prices:
        given = self.settings.collision_cost
        return Prices(0.0, TRAJECTORY.collision * self.belief.frame.clip if given is None else given, 0.0)

    @cached_property
    def around(self) -> Surroundings:
        belief, guarded = self.belief, "margin" not in self.settings.switch_off
        return Surroundings(self.model, self.outcomes, belief.sensed or None, belief.made, guarded)

    def foresee(self, start: Floats, earlier: Foresight | None = None, growth: int = 0) -> Foresight:
        if "detours" in self.settings.switch_off:
            return Foresight()
        return foresee(self.around, start, self.aim.goal, self.prices.collision, earlier, growth)

    def pricing(self, foresight: Foresight, urgency: float = 1.0) -> Pricing:
        return Pricing(self.around, self.aim.goal, foresight, self.prices.collision, urgency)

    def situation(self, state: Floats, memory: Array | None = None) -> Situation:
        """By default that of the robot, after the logged steps."""
        outcomes, body, (least, most) = self.outcomes, self.outcomes.body, TRAJECTORY.horizon
        memory = outcomes.memory(self.model, self.belief.log, state) if memory is None else memory
        stopping = body.stopping_steps(max(outcomes.motion.speed(memory), TRAJECTORY.least_speed))
        return Situation(
            state, memory, min(int(max(least, TRAJECTORY.settling * body.settling)) + stopping, most)
        )

    def improve(
        self, pricing: Pricing, now: Situation, held: Plan, seeds: Floats, rng: np.random.Generator
    ) -> tuple[Plan, Floats]:
        """One round: the best among a plan, its variations and `seeds` (T, N, U); and the seeds for the
        next."""
        steps, before = (
            max(now.horizon, len(held.actions)),
            now.memory[1::-1, : seeds.shape[2]].astype(np.float64),
        )
        centre, count = (
            fitted_to(held.actions, steps),
            max(int(now.effort * TRAJECTORY.samples), TRAJECTORY.least_samples),
        )
        free = np.concatenate(
            [
                centre[:, None],
                fitted_to(seeds, steps),
                hurried(centre, self.outcomes.body.trim),
                switched(centre, TRAJECTORY.switched, rng),
            ],
            axis=1,
        )
        known = np.stack([centre, smoothed(centre, before[1])], axis=1)
        variations = varied(centre, max(count - free.shape[1] - known.shape[1], 2), rng)
        commands = np.concatenate([free, known, variations], axis=1)
        following = np.zeros(commands.shape[1])
        following[free.shape[1] : max(int(TRAJECTORY.following * count), free.shape[1] + 2)] = (
            "feedback" not in self.settings.switch_off
        )
        feedback = Feedback(
            held.states, held.actions[: len(held.states) - 1], following, np.zeros(commands.shape[:2])
        )
        rollouts = now.roll(self.around, commands, feedback)
        scores, values, arrived = pricing.scores(rollouts, before)
        best = int(scores.argmin())
        way = slice(int(arrived[:, best].argmax()) or None)  # up to the goal
        self._chosen = rollouts.manners[way, best, None], rollouts.states[1:][way, best, None]
        found = (each[:, best].copy() for each in (rollouts.states, rollouts.commands, values))
        plan = Plan(
            next(found), next(found), next(found), bool(arrived[:, best].any()), version=self.belief.version
        )
        return plan, recombined(rollouts.commands[:, free.shape[1]], rollouts.commands, scores)

    def caution(self) -> float | None:
        """The mean uncertainty of the place along the plan that was last improved, in the state's units."""
        trust, body = self.outcomes.trust, self.outcomes.body
        if not (self._chosen and len(body.places)):
            return None
        return float(trust.widths(trust.spreads(*self._chosen)).mean() * body.unit)

    def first_seeds(self) -> Floats:
        assert self.model.bounds
        return self.model.bounds.basics[None]

    def way_search(self, state: Floats, foresight: Foresight, attempt: int) -> WaySearch:
        expansions = min(ESCAPE.expansions * 3 ** min(attempt, ESCAPE.growths), self.settings.expansions)
        return WaySearch(
            state, self.aim.goal, replace(foresight, landmarks=None), self.prices.collision, expansions
        )

    def search_here(self, job: WaySearch) -> list[Way]:
        return [job(self.model.raw, self.belief.snapshot(), hold) for hold in ESCAPE.holds]

    def solve(self, state: Floats, boldness: Boldness) -> Plan:
        """The whole way, as the robot would drive it if it moved as expected. It ends early where it gets no
        further."""
        rng, now = np.random.default_rng(self.settings.seed), self.situation(state)
        pricing = self.pricing(self.foresee(state), TRAJECTORY.route_urgency)
        plan, seeds = unrolled(state, self.outcomes.body.trim[None]), self.first_seeds()
        driven, least, stalls = [now.roll(self.around, plan.actions[:0, None])], np.inf, 0
        while (
            sum(len(part.costs) for part in driven) < TRAJECTORY.longest_route
            and stalls < TRAJECTORY.route_stalls
        ):
            way = None
            if stalls:
                way = best_way(
                    self.search_here(self.way_search(now.state, pricing.foresight, stalls - 1)), least
                )
            if way:
                plan, seeds = unrolled(now.state, way.commands), way.commands[:, None]
                pricing = replace(pricing, foresight=replace(pricing.foresight, landmarks=way.landmarks))
                least = np.inf if way.landmarks else least  # they have raised the values
            if as_found := way and stalls == TRAJECTORY.route_stalls - 1:  # sampling keeps giving it up
                states = now.roll(self.around, plan.actions[:, None]).states[:, 0]
                plan = replace(plan, states=states, values=pricing.values(states)[0])
            for _ in range(0 if as_found else TRAJECTORY.first_rounds):
                plan, seeds = self.improve(pricing, now, plan, seeds, rng)
            reached = pricing.estimate(plan.states)[1]
            trusted = len(plan.actions) - 1 if as_found else len(plan.actions) // 4
            steps = int(reached.argmax()) if reached.any() else trusted
            part = now.roll(self.around, plan.actions[:steps, None])
            if self.around.risks(part, RISKS.backup).crashes.any():
                break
            driven.append(part)
            if reached.any():
                break
            stalls = stalls + 1 if plan.values[-1] > least - pricing.unit_cost else 0
            least, plan, seeds = min(least, plan.values[-1]), plan.rest(steps), seeds[steps:]
            now = self.situation(part.states[-1, 0], part.memories[0])
        states = np.concatenate([state[None], *(part.states[1:, 0] for part in driven)])
        commands, costs = (np.concatenate([part[column][:, 0] for part in driven]) for column in (0, 2))
        left, arrived = pricing.values(states[-1:])
        values = np.append(np.cumsum(costs[::-1])[::-1], 0.0) + left[0]
        return replace(Plan(states, commands, values, bool(arrived[0])), version=self.belief.version)

    def compile_kernels(self) -> None:
        state = self.belief.origin
        self.outcomes.trust.warm_up()
        terrain.warm_up()
        if len(self.aim.goal):
            self.search_here(replace(self.way_search(state, Foresight(), 0), expansions=2))

    def resume(self, plan: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        """No plan holds for a second step without being improved."""
        return None

    def known_route(self, state: Floats, best_steps: tuple[int, ...]) -> Plan | None:
        """Commands that are merely repeated do not lead the same way again."""
        return None

    def best_trip(self, steps: tuple[int, ...]) -> Plan | None:
        return None


def best_way(ways: Sequence[Way], least: float) -> Way | None:
    """Of those that reach the goal, or a value below the `least` so far."""
    useful = (way for way in ways if len(way.commands) and (way.complete or way.left < least))
    return min(useful, key=lambda way: (not way.complete, way.cost), default=None)
