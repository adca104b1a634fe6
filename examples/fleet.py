"""Three carts with unlike wheels cross a hall in turns. Only the first has to find the wall."""

import numpy as np
from numpy.typing import NDArray

import raycmax

Floats, Bools = NDArray[np.float64], NDArray[np.bool_]

ANGLES = np.arange(8) * np.pi / 4
STRIDES = 0.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
GOAL = np.array([10.0, 0.0])


class EmptyHall:
    def successors(self, states: Floats) -> tuple[Floats, Floats]:
        return states[:, None] + STRIDES, np.ones((len(states), len(STRIDES)))

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        return np.asarray(np.maximum(np.linalg.norm(states - goals, axis=1) - 0.4, 0) / 0.5)

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return np.asarray(np.linalg.norm(states - goals, axis=1) <= 0.4)


def cross(cart: raycmax.Agent, gain: float) -> raycmax.Repetition:
    """The real cart makes `gain` times each stride, and a wall stands half way."""
    pose = np.zeros(2)
    while (action := cart.act(pose, GOAL)) is not None:
        x, y = reached = pose + gain * STRIDES[action]
        bumped = abs(x - 5) < 0.4 and abs(y) < 1
        cart.observe(pose, action, 1.0, pose if bumped else reached, collided=bumped)
        pose = pose if bumped else reached
    return cart.end_repetition()


if __name__ == "__main__":
    with raycmax.Fleet(EmptyHall()) as fleet:
        for name, gain in {"first": 0.9, "worn": 0.7, "new": 1.1}.items():
            cart = fleet.agent(name)
            trips = [cross(cart, gain) for _ in range(2)]
            steps, collisions = [trip.steps for trip in trips], [trip.collisions for trip in trips]
            print(f"{name}: steps {steps}, collisions {collisions}")
