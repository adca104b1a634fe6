"""A fleet of arms."""

import raycmax
from tests.arms import WALL, RealArm, cell_with, drive, model_with


def test_a_newcomer_goes_round_the_wall_that_another_has_touched():
    with raycmax.Fleet(model_with()) as fleet:
        first, real = fleet.agent("first"), RealArm(cell_with(WALL))
        assert sum(drive(first, real)[1] for _ in range(3))
        late = fleet.agent("late")
        assert drive(late, real)[1] == 0
        assert late.repetitions[0].outcome == "goal"
