"""Pools that run jobs on a snapshot, in process or on Ray actors."""
