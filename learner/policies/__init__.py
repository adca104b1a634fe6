"""Learners that need no model: they turn episodes into a policy."""
