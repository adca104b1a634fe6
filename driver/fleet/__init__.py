"""Many robots with one central learner: the robots' side, and the fleet as users hold it."""
