"""A* where states do not repeat: it expands one state in each cell, but states keep their coordinates."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.belief import Belief
from raycmax.planner.experience.step import Step
from raycmax.planner.model.calibration import nearby_states
from raycmax.planner.outcomes.model import CAREFUL, Boldness, Moves
from raycmax.planner.outcomes.smooth import SmoothOutcomes
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.corridor import CORRIDOR, Alongside
from raycmax.planner.solvers.lagging import Lagging, node_of, reckoned
from raycmax.planner.solvers.rule import OutcomeRule
from raycmax.planner.solvers.safe_way import SafeWay
from raycmax.planner.solvers.solver import SEARCH, Solver


class _Constants(NamedTuple):
    cell_shares: tuple[float, float] = (0.25, 0.7)
    """Of a typical step, the first and the largest size of cells that nobody has given."""
    growth: float = 1.4
    first_trial: int = 8000
    """They grow by that factor when a search has spent this many expansions, or later on more."""
    least_effort: int = 500
    """So many expansions take no longer than a fit."""
    tightenings: int = 8
    """After so many the weight is 1."""
    finer: int = 3
    """The parts into which a cell is cut, along each axis, if merging closes the only way."""
    noise_allowed: float = 5.0
    """In deviations of the sensor, how far a pose may be from a plan that was made from another pose."""
    checked: int = 2
    """How many of the plan's next moves are then tried on the outcome model."""
    final_approach: int = 8
    """And from how many left all are."""
    same_cost: float = 0.25
    """In typical moves."""
    beaten: float = 1.0
    """And how near a robot must have been for a place to count as visited."""


MERGING = _Constants()


class MergingSolver(Solver):
    default_weight = 1.6
    default_collision = 10.0
    retraces = True

    @property
    def outcomes(self) -> SmoothOutcomes:
        return cast(SmoothOutcomes, self.belief.outcomes)

    @property
    def start_cell(self) -> Floats:
        return self.outcomes.steps

    @property
    def weight(self) -> float:
        """Under a deadline it never falls, since a long search would cost real steps."""
        return self.search_weight if self.settings.deadline_ms and not self.guided else super().weight

    @cached_property
    def safe_way(self) -> SafeWay | None:
        """The best trip, unless the robot has since fallen on it."""
        if not ((falls := self.outcomes.falls) and (trip := self.best_trip(self.aim.best_steps))):
            return None
        later = falls.rows["number"].max() > self.aim.best_steps[0]
        if later and self.belief.falls_on(trip, self.model, self.aim.goal):
            return None
        return SafeWay.through(self.model, falls, self.belief.frame.clip, trip.states)

    def settings_in_effect(self) -> dict[str, Any]:
        sizes = {"resolution": tuple(self.cells.tolist()), "noise": tuple(self.outcomes.noise.tolist())}
        return super().settings_in_effect() | sizes

    @property
    def _derives_cells(self) -> bool:
        declared = self.settings.resolution is not None or self.model.members.resolution is not None
        return not (declared or self.model.space.integer)

    @property
    def cells(self) -> Floats:
        """(D,) their size."""
        space, given = self.model.space, self.settings.resolution
        if not self._derives_cells:
            return space.resolution if given is None else np.broadcast_to(given, space.axes).astype(float)
        if self.notes.cells is None:
            self.notes.cells = MERGING.cell_shares[0] * self._steps(
                nearby_states(self.model, self.belief.origin), 8
            )
        return self.notes.cells

    def _steps(self, states: Floats, most: int) -> Floats:
        """(D,) how far moves go from some of these states (N, D)."""
        moves = self.model.space.moves(*Moves.of(self.model, states[:: 1 + len(states) // most]))[0]
        return self.model.space.typical_steps(np.abs(moves).max(axis=1))

    def rule(self, boldness: Boldness, robot: Floats | None = None, finer: int = 1) -> OutcomeRule:
        lattice = replace(self.model.space, resolution=self.cells / finer).lattice
        return replace(super().rule(boldness, robot), merging_lattice=lattice)

    @cached_property
    def _ahead(self) -> Floats | None:
        return reckoned(self.model, self.outcomes) if self.outcomes.underway else None

    def view(self, rule: Rule, belief: Belief | None = None) -> View:
        if not self.outcomes.lag:
            return super().view(rule, belief)
        model, snapshot = self.model.source or self.model.raw, (belief or self.belief).snapshot()
        return Lagging(model, snapshot, rule, self.prices.collision, self._ahead)

    def start_for(self, pose: Floats) -> Floats:
        """Where the next command will act. If noise puts that where no move is allowed, a state nearby."""
        if (
            self.outcomes.underway
            and self._ahead is not None
            and self.model.space.is_close(pose, self.outcomes.underway.pose)
        ):
            pose = self._ahead[: len(pose)]
        spread = self.outcomes.spread
        if not spread.any() or self._can_move(pose):
            return pose
        near = pose + np.concatenate(
            [sign * size * np.diag(spread) for size in (1, 2, 4) for sign in (1, -1)]
        )
        return next(filter(self._can_move, near[self.model.is_valid(near)]), pose)

    def _can_move(self, state: Floats) -> bool:
        return bool((self.model.successors(state[None])[1] < np.inf).any())

    def cost_of(self, step: Step, failed: bool) -> float:
        return step.cost + self.prices.collision * failed

    def is_common_venture(self, plan: Plan) -> bool:
        log, workspace = self.belief.everyone, self.outcomes.workspace
        been, way = workspace(self.model, log["next_state"]), workspace(self.model, plan.states)
        common = (np.linalg.norm(been[log["robot"] != 0] - way[-1], axis=1) < MERGING.beaten).any()
        return bool(common and np.any(cKDTree(been).query(way[1:])[0] > MERGING.beaten))

    def are_apart(self, start: Floats, other: Floats) -> bool:
        return bool((np.abs(self.model.space.difference(start, other)) > self.cells).any())

    def solve(self, state: Floats, boldness: Boldness) -> Plan:
        most = self.settings.expansions
        if self.aim.far:  # such a robot searches again at every step
            most = min(most, max(SEARCH.costly, most // 50))
        elif plan := self._within_effort(state, boldness):
            return plan
        found = self._search_in_fitting_cells(state, boldness, most)
        if found.values[0] == np.inf:  # a dead end among merged states proves nothing about their neighbours
            return self._past_dead_end(state, boldness, found)
        if not found.reached_goal[0]:
            self.note_values()
        return Plan.of(found)

    def _within_effort(self, state: Floats, boldness: Boldness) -> Plan | None:
        """The weight rises again, for good, if its fall has made the search longer than it was at first."""
        while self.aim.effort and self.aim.trips and self.weight < self.search_weight and not self.guided:
            found = self.informed_search(state, boldness, max(self.aim.effort, MERGING.least_effort))
            if found.reached_goal[0]:
                return Plan.of(found)
            if found.values[0] == np.inf or self.budget.out_of_time:
                break
            self.searches.pop()
            self.aim = self.aim._replace(trips=min(self.aim.trips, MERGING.tightenings) - 1, tightest=True)
        return None

    def _search_in_fitting_cells(self, state: Floats, boldness: Boldness, most: int) -> SearchResult:
        """Cells that nobody has given grow until a search of a fair size reaches the goal."""
        while self._derives_cells and (trial := int(MERGING.first_trial * 1.5**self.notes.growths)) < most:
            found = self.informed_search(state, boldness, trial)
            if found.reached_goal[0] or found.values[0] == np.inf or found.expansions[0] < trial:
                return found
            steps = self._steps(found.expanded_states, 128)
            self.notes.cells = np.clip(MERGING.growth * self.cells, *np.outer(MERGING.cell_shares, steps))
            self.notes.growths += 1
        return self.informed_search(state, boldness, most)

    def _past_dead_end(self, state: Floats, boldness: Boldness, found: SearchResult) -> Plan:
        """Neither the cells nor a correction may close the only way."""
        finer = MERGING.finer if found.expansions[0] < self.settings.expansions // 50 else 1
        rule = self.rule(boldness, state, finer)
        if finer > 1:
            found = self.search(rule, state)
        if found.values[0] == np.inf and (self.outcomes.residual or self.outcomes.local):
            plain = replace(self.belief, outcomes=replace(self.outcomes, residual=None, local=None))
            found = self.search(rule, state, belief=plain)
        return Plan.of(found)

    def resume(self, plan: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        """A plan is followed while noise explains how far the robot is off it, and is then repaired."""
        if len(plan.states) < 2 or not self.holds(plan, boldness):
            return None
        if self._starts_at(plan, state) or self._is_near(plan, state, boldness):
            return plan
        mended = self._adapt(plan, state, boldness) if plan.complete else None
        return mended and replace(mended, source=plan.source, slack=plan.slack - (mended.cost - plan.cost))

    def known_route(self, state: Floats, best_steps: tuple[int, ...]) -> Plan | None:
        """The task's best trip, adapted to this pose."""
        if not (best_trip := self.best_trip(best_steps)):
            return None
        rest = self.nearest_rest(best_trip, state)
        unspoilt = not (self.outcomes.lag or (self.outcomes.failures.steps >= best_steps[0]).any())
        return rest if unspoilt and self._starts_at(rest, state) else self._adapt(rest, state, CAREFUL)

    def nearest_rest(self, route: Plan, state: Floats) -> Plan:
        return route.rest(int(self.model.space.distance(route.states[:-1], state).argmin()))

    def _starts_at(self, plan: Plan, state: Floats) -> bool:
        return bool(
            (np.abs(self.model.space.difference(state, plan.states[0])) <= 1e-4 * self.outcomes.steps).all()
        )

    def _is_near(self, plan: Plan, state: Floats, boldness: Boldness) -> bool:
        """Whether noise explains how far the pose is off the plan, and the next moves are safe."""
        space, count = self.model.space, MERGING.checked
        gaps = np.abs(space.difference(state, plan.states[0]))
        if (
            len(plan.actions) <= MERGING.final_approach
            or (gaps > MERGING.noise_allowed * self.outcomes.noise).any()
        ):
            return False
        ahead = self._replay(self.view(self.rule(boldness, state)), state, plan.actions[:count])
        planned = plan.cost - plan.values[count]
        return len(ahead.actions) > count and ahead.cost <= planned + MERGING.same_cost * space.unit_cost

    def _adapt(self, route: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        """A route from nearby: its very actions, or a way alongside."""
        if "corridor" in self.settings.switch_off:
            return None
        rule = self.rule(boldness, state)
        plans = [self._replay(self.view(rule), state, route.actions[:-1])]
        if not (
            plans[0].complete and plans[0].cost <= route.cost + MERGING.same_cost * self.model.space.unit_cost
        ):
            alongside = Alongside.of(rule, self.model.space, self.outcomes.steps, route)
            limits = Limits(
                CORRIDOR.expansions * (len(route.states) + 9), width=CORRIDOR.width, targets=False
            )
            plans.append(Plan.of(self.search(alongside, state, limits)))
        return min((plan for plan in plans if plan.complete), key=lambda plan: plan.cost, default=None)

    def _replay(self, view: View, state: Floats, actions: Ints) -> Plan:
        """Where the actions lead from `state`, up to the goal or to the first that is not allowed."""
        goal, states, costs, arrived = self.aim.goal, [state], [], False
        node = node_of(view, state)
        for action in actions:
            pause()
            nodes, edge_costs, _ = view.expand(node[None], goal[None])
            if edge_costs[0, action] == np.inf:
                break
            node = nodes[0, action]
            states.append(node[: len(state)])
            costs.append(edge_costs[0, action])
            seen = not (isinstance(view, Lagging) and node[-1])
            if (arrived := seen and view.model.at_goal(states[-1], goal)) or self.budget.out_of_time:
                break
        return Plan.along(np.array(states), actions[: len(costs)], np.array(costs), arrived)
