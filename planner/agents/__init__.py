"""The strategies in which the agents differ."""
