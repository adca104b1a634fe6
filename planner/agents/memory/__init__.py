"""The default agent: its planner and its exploration, over the outcome model of `planner.experience`."""
