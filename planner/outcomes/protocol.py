"""What every outcome model answers."""

from typing import Protocol

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.experience.step import Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.falls import Falls
from raycmax.planner.outcomes.model import NO_DOUBT, Boldness, Doubt, Failures, Moves, Prices


class OutcomeModel(Protocol):
    """What the moves really do. It never changes and never fits: the learner publishes another."""

    @property
    def failures(self) -> Failures: ...

    @property
    def falls(self) -> Falls | None: ...

    @property
    def changing(self) -> bool:
        """Whether the world has shown that what failed once may work later."""

    @property
    def veers(self) -> Bools | bool:
        """(A,) the actions that seldom go where they aim, so that aiming at a pit may be the safest."""

    @property
    def suspects(self) -> bool:
        """Whether caution makes any difference."""

    def expect(self, model: CheckedModel, moves: Moves, doubt: Doubt = NO_DOUBT) -> None:
        """Turn the model's next states and costs into the expected ones, without guesses and prices."""

    def stops(self, model: CheckedModel, moves: Moves) -> Bools:
        """(B, A) the moves that are known not to get through."""

    def predict(
        self,
        model: CheckedModel,
        moves: Moves,
        goals: Floats,
        prices: Prices,
        boldness: Boldness,
        robot: Floats | None = None,
    ) -> None:
        """Turn the model's next states and costs into the expected ones, with their prices, in place."""

    def retries(self, model: CheckedModel, state: Floats, action: int, doubt: Doubt) -> bool:
        """Whether this move is believed to fail, and is open only through `doubt`."""

    def failed(self, step: Step, number: int) -> bool:
        """Whether it holds that this real step, which it has been fitted to, went wrong."""
