"""What the planner asks of a model. B is the batch, A the number of actions, D and G the axes."""

from typing import Protocol

from raycmax.common.arrays import Array


class Model(Protocol):
    """A deterministic, batched and possibly wrong account of the world.

    These members are optional:

    - `features(states, goals) -> (B, F)`: the input of the residual networks.
    - `achieved_goal(states) -> (B, G)`: the goal that each state satisfies, for hindsight.
    - `snap(states) -> (B, D)`: the valid state nearest to each measured one. One that it moves by more
      than `snap_reach` steps (10) is refused.
    - `goal_fault(goal) -> str | None`: why no state can satisfy one goal (G,), for messages.
    - `is_valid(states) -> (B,)` bool: whether the robot can be in states that the model did not predict.
    - `workspace(states) -> (B, W)`: where the robot is, for learning obstacles as places and for reports.
      By default it is what the goal covers.
    - `raster()` and `crosses(states, marked)`: for a map, how sensed places apply; see `Raster`.
    - `scenery() -> Scenery`: what a report draws.
    - Per axis, as one number or D of them, in the state's units: `scales` (the length of one step),
      `periods` (0 for an axis that does not wrap), `resolution` (states that round to the same
      multiple count as one) and `tolerance` (errors that do not count).
    """

    def successors(self, states: Array, /) -> tuple[Array, Array]:
        """(B, D) -> next states (B, A, D) and positive costs (B, A); `inf` is never allowed here."""

    def heuristic(self, states: Array, goals: Array, /) -> Array:
        """(B, D), (B, G) -> (B,) estimates of the cost to go, at best consistent lower bounds."""

    def is_goal(self, states: Array, goals: Array, /) -> Array:
        """(B, D), (B, G) -> (B,) bool."""
