"""Columns that are no sum or ratio. Each gets the trips of every seed."""

from collections import Counter
from math import nan
from statistics import fmean

from columns import Runs


def end_optimal(runs: Runs) -> str:
    """The instances in which one of the last three repetitions is optimal."""
    last = ([trip for trip in run[-3:] if trip["outcome"] == "goal"] for run in runs)
    optimal = (any(trip["cost"] <= trip["optimal_cost"] + 1e-6 for trip in trips) for trips in last)
    return f"{sum(optimal)} of {len(runs)}"


def until_near_optimal(runs: Runs) -> str:
    """For each seed, the repetitions before the first that is within a tenth of its optimum."""
    near = ([trip["cost"] < 1.1 * trip["optimal_cost"] for trip in run] for run in runs)
    return ", ".join(str(each.index(True)) if any(each) else "never" for each in near)


def endings(runs: Runs) -> str:
    """Such as "3 of 5 (2 stuck)", by each instance's first failure."""
    outcomes = Counter(next((t["outcome"] for t in run if t["outcome"] != "goal"), "goal") for run in runs)
    finished = f"{outcomes.pop('goal', 0)} of {len(runs)}"
    failures = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
    return f"{finished} ({failures})" if failures else finished


def cost_of_finishers(runs: Runs) -> float:
    """The mean total of the instances in which every repetition reached the goal, as the authors count."""
    whole = [run for run in runs if all(trip["outcome"] == "goal" for trip in run)]
    return fmean([sum(trip["cost"] for trip in run) for run in whole] or [nan])


def cost_of_arrivals(runs: Runs) -> float:
    """The mean of the repetitions that reached the goal, as the authors count."""
    return fmean([trip["cost"] for run in runs for trip in run if trip["outcome"] == "goal"] or [nan])
