"""A fleet's central learner, and what it and the robots tell each other."""
