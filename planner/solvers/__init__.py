"""From a belief, a state, a goal and a budget to a plan. None of them writes to the belief."""
