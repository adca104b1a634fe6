"""Training and using the policy learners."""
