"""Models made from what users already have: functions, simulators and tables."""
