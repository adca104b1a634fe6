"""Small worlds for the policy learners and the benchmarks."""
