"""The last check on every action and route, whichever solver made it. No exploration lifts it."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.belief import Belief
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.falls import Closure
from raycmax.planner.outcomes.model import Doubt, Moves
from raycmax.planner.search.plan import Plan


@dataclass(frozen=True, eq=False)
class Shield:
    belief: Belief
    model: CheckedModel
    goal: Floats

    def passes(self, state: Floats, doubt: Doubt, allowed: Bools | None) -> Bools | None:
        """(A,) those of the `allowed` actions that cross no sensed place and repeat no fall; None for all."""
        outcomes, sensed = self.belief.outcomes, self.belief.sensed
        assert outcomes
        if not (sensed or outcomes.falls):
            return allowed
        moves = Moves.of(self.model, state[None])
        outcomes.expect(self.model, moves, doubt)
        safe = np.ones(moves.costs.shape, bool)
        if sensed:
            safe &= ~sensed.forbids(self.model, moves.states, moves.next_states)
        if outcomes.falls:
            closures = outcomes.falls.closures(self.model, moves, self.goal[None])
            safe &= (closures >= (Closure.RISKED if doubt.falls else Closure.OPEN)) | outcomes.veers
        return np.asarray(safe[0] if allowed is None else safe[0] & allowed)

    def clears(self, route: Plan) -> bool:
        """Nobody watches a route move by move, so it may not try a blocked way again either."""
        belief, model = self.belief, self.model
        assert belief.outcomes
        if belief.blocks(route, model) or belief.falls_on(route, model, self.goal):
            return False
        if len(route.states) < 2 or not len(belief.outcomes.failures.steps):
            return True
        stops = belief.outcomes.stops(model, route.moves(model.space.actions))
        return not stops[range(len(stops)), route.actions[: len(stops)]].any()
