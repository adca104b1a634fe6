"""What has closed the way, for the message of `Stuck`."""

from dataclasses import dataclass, replace

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.belief import Belief
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.falls import Closure
from raycmax.planner.outcomes.model import CAREFUL, Moves
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.solvers.lookout import Lookout
from raycmax.planner.solvers.solver import SEARCH, Solver

_WALLS = "the model has no way from {} to the goal {}: its walls or limits close it"
_CAUSES = {
    "sensed": "sensed points, with the margin that the robot keeps from them{}",
    "fell": "a fall{}, which is not risked again (see forget and fall_retries)",
    "stopped": "a move that did not get through{} (see forget)",
}


def _closures(belief: Belief, model: CheckedModel, moves: Moves, goals: Floats) -> dict[str, Bools]:
    """(B, A) for each cause that the belief knows of."""
    found, outcomes = dict[str, Bools](), belief.outcomes
    assert outcomes
    if belief.sensed:
        found["sensed"] = belief.sensed.forbids(model, moves.states, moves.next_states)
    if outcomes.falls:
        found["fell"] = outcomes.falls.closures(model, moves, goals) < Closure.OPEN
    if not outcomes.failures.fell.all():
        found["stopped"] = outcomes.stops(model, moves) & ~found.get("fell", np.False_)
    return found


@dataclass(frozen=True, eq=False)
class _Regardless(Rule):
    """The model as it is, with a price in place of each closure."""

    belief: Belief
    weight: float
    lookout: Lookout
    merging_lattice: Floats | None = None

    def revise(self, edges: Edges) -> None:
        moves, model = Moves(edges.states, edges.next_states, edges.costs), edges.view.model
        for closed in _closures(self.belief, model, moves, edges.goals).values():
            edges.costs[closed] += self.belief.frame.clip
        self.lookout.confine(model, moves)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        return self.weight * heuristic


def what_closed(solver: Solver, state: Floats) -> str:
    """Names what lies on the model's way that has the fewest closures."""
    belief, model, goal = solver.belief, solver.model, solver.aim.goal
    walls = _WALLS.format(_spelt(model, state), model.native_goals(goal).tolist())
    if not (known := _closures(belief, model, Moves.of(model, state[None]), goal[None])):
        return walls
    rule = _Regardless(
        belief, solver.search_weight, solver.lookout.begin(), solver.rule(CAREFUL).merging_lattice
    )
    view = solver.view(rule, replace(belief, sensed=None))
    found = solver.budget.search(view, state, goal, Limits.deep(SEARCH.costly))
    if found.values[0] == np.inf:
        return walls
    places = dict.fromkeys(known, "")
    if found.reached_goal[0]:
        states = found.route_states[:-1]
        closed = _closures(belief, model, Moves.of(model, states), np.tile(goal, (len(states), 1)))
        met = {
            name: states[each[range(len(states)), found.route_actions[:-1]]] for name, each in closed.items()
        }
        places = {name: f", near {_spelt(model, at[0])}" for name, at in met.items() if len(at)} or places
    return "every way on is closed by " + "; or by ".join(
        _CAUSES[name].format(at) for name, at in places.items()
    )


def _spelt(model: CheckedModel, state: Floats) -> list[float]:
    return list(model.space.native(state).round(3).tolist())
