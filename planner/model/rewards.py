"""The one rule by which rewards become costs."""

from raycmax.common.errors import InputError


def cost_of_reward(reward: float, at_goal: bool, fix: str) -> float | None:
    """Minus the reward, or None where it says nothing about the step's cost: a reward of 0, or a prize
    for reaching the goal. A prize anywhere else raises an `InputError` that ends with `fix`."""
    if reward == 0 or (reward > 0 and at_goal):
        return None
    if reward > 0:
        raise InputError(
            f"the environment gives the reward {reward} away from the goal, which is a negative cost; {fix}"
        )
    return -reward
