"""The solver for continuous controls: it improves a smooth trajectory by sampling, through the outcome model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.control.detours import Detours, survey, target_of
from raycmax.planner.control.pricing import Pricing
from raycmax.planner.control.sampling import fitted_to, recombined, smoothed, varied
from raycmax.planner.model.body import Body
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.feedback import Feedback
from raycmax.planner.outcomes.model import Boldness, Prices
from raycmax.planner.outcomes.motion import Rollouts
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.solver import Solver


class _Constants(NamedTuple):
    samples: int = 96
    rounds: int = 2
    first_rounds: int = 6
    """Of sampling in a decision, and where there is no plan to go on from."""
    least_horizon: int = 16
    most_horizon: int = 64
    fresh: int = 6
    follow: float = 0.75
    least_speed: float = 0.7
    collision: float = 2.0
    """In tasks. A wall that was met is dearer than any likely way round it."""
    settling: float = 2.0
    """Beyond the least, it looks ahead for so many times the steps that it takes to stop."""


TRAJECTORY = _Constants()


class Foresight(NamedTuple):
    """The detours to one goal, and the news and the sensings that they know of."""

    detours: Detours | None
    slope: float = 0.0
    """What a typical move of the way costs."""
    known: tuple[int, int] = (-1, -1)


@dataclass(eq=False)
class TrajectorySolver(Solver):
    """The actions of its plans are commands (N, U)."""

    repeatable: ClassVar[bool] = False

    @property
    def outcomes(self) -> ControlOutcomes:
        assert isinstance(self.belief.outcomes, ControlOutcomes)
        return self.belief.outcomes

    @property
    def body(self) -> Body:
        return self.outcomes.body

    @cached_property
    def prices(self) -> Prices:
        frame, given = self.belief.frame, self.settings.collision_cost
        return Prices(0.0, TRAJECTORY.collision * frame.clip if given is None else given, 0.0)

    @property
    def needs_guidance(self) -> bool:
        return False

    def known_route(self, state: Floats, best_steps: tuple[int, ...]) -> Plan | None:
        """Commands that are merely repeated do not lead the same way again."""
        return None

    def best_trip(self, steps: tuple[int, ...]) -> Plan | None:
        return None

    def foresee(self, state: Floats, earlier: Foresight | None) -> Foresight:
        """The `earlier` one if it still holds."""
        belief, body, model, goal = self.belief, self.body, self.model, self.aim.goal
        place, known = state[body.places] / body.unit, (belief.version, belief.sensings)
        if earlier is None or (earlier.detours and not earlier.detours.grid.covers(place)):
            if (
                "detours" in self.settings.switch_off
                or (target := target_of(model, body, state, goal)) is None
            ):
                return Foresight(None)
            still = np.where(np.isin(range(len(state)), body.inner), body.rest, state)
            heuristic, distance = (
                model.estimate(still[None], goal[None])[0][0],
                np.linalg.norm(place - target),
            )
            slope = max(
                self.least_slope,
                heuristic / max(float(distance), TRAJECTORY.least_horizon) * (heuristic < np.inf),
            )
            earlier = Foresight(survey(body, model.is_valid, place, target), slope)
        if not earlier.detours or earlier.known == known:
            return earlier
        if earlier.known[0] < 0 and not (self.outcomes.patches or belief.sensed):
            return earlier._replace(known=known)
        return Foresight(
            earlier.detours.heeding(
                model, body, self.outcomes.patches, belief.sensed, self.prices.collision / earlier.slope
            ),
            earlier.slope,
            known,
        )

    @property
    def least_slope(self) -> float:
        """For a heuristic that says little: the cost of a step, at well above the speed of the model's trials."""
        return self.model.space.unit_cost / max(2 * self.body.speeds[-1], 1.0)

    def pricing(self, foresight: Foresight | None, urgency: float = 1.0) -> Pricing:
        body = self.body

        def values(states: Floats, heuristic: Floats) -> Floats:
            if not (foresight and (detours := foresight.detours)):
                return heuristic
            places = states[:, body.places] / body.unit
            straight = self.least_slope * np.sqrt(np.square(places - detours.target).sum(axis=1))
            return np.asarray(np.hypot(heuristic, straight / 2) + foresight.slope * detours(places))

        return Pricing(
            self.belief,
            self.model,
            self.aim.goal,
            values,
            self.prices.collision,
            "margin" not in self.settings.switch_off,
            urgency,
        )

    def memory(self, state: Floats) -> Array:
        return self.outcomes.memory(self.model, self.belief.log, state)

    def horizon(self, memory: Array) -> int:
        speed = max(self.outcomes.motion.speed(memory), TRAJECTORY.least_speed)
        steps = max(
            TRAJECTORY.least_horizon, TRAJECTORY.settling * self.body.settling
        ) + self.body.stopping_steps(speed)
        return min(int(steps), TRAJECTORY.most_horizon)

    def improve(
        self,
        pricing: Pricing,
        state: Floats,
        memory: Array,
        held: Plan,
        seeds: list[Floats],
        rounds: int,
        rng: np.random.Generator,
    ) -> tuple[Plan, float]:
        """The best plan that so many rounds find from the one that is `held` and from other commands (T, U)."""
        steps, before = (
            max(self.horizon(memory), len(held.actions)),
            memory[1::-1, : len(self.body.trim)].astype(np.float64),
        )
        centre, count = fitted_to(held.actions, steps), TRAJECTORY.samples
        plain = np.stack([centre, *(fitted_to(seed, steps) for seed in seeds)], axis=1)
        for _ in range(rounds):
            fresh = rng.uniform(-1.2, 1.2, (TRAJECTORY.fresh, centre.shape[1])).clip(-1, 1)
            fresh = np.where(
                np.arange(steps)[:, None, None] < rng.integers(steps // 2, size=(len(fresh), 1)),
                centre[:, None],
                fresh,
            )
            known = np.stack([centre, smoothed(centre, before[1])], axis=1)
            others = np.concatenate([plain, fresh], axis=1)
            commands = np.concatenate(
                [others, known, varied(centre, count - others.shape[1] - known.shape[1], rng)], axis=1
            )
            following = (
                1.0 * (np.arange(count) >= others.shape[1]) * (np.arange(count) < TRAJECTORY.follow * count)
            )
            feedback = Feedback(
                held.states, held.actions[: len(held.states) - 1], following, np.zeros((steps, count))
            )
            rollouts = self.outcomes.motion.roll(self.model, state, memory, commands, feedback)
            scores, values = pricing.scores(rollouts, before)
            best = int(scores.argmin())
            held = self._plan(rollouts.only(best), values[:, best])
            centre, plain = (
                held.actions,
                recombined(rollouts.commands[:, others.shape[1]], rollouts.commands, scores),
            )
        return held, float(scores[best])

    def _plan(self, rollout: Rollouts, values: Floats) -> Plan:
        arrived = values == 0
        plan = Plan(
            rollout.states[:, 0].copy(), rollout.commands[:, 0].copy(), values.copy(), bool(arrived.any())
        )
        return replace(plan, version=self.belief.version, sensings=self.belief.sensings)

    def solve(self, state: Floats, boldness: Boldness) -> Plan:
        raise NotImplementedError

    def resume(self, plan: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        raise NotImplementedError
