"""A goal that lies between the model's states, which would otherwise only show as aimless driving."""

import logging

import numpy as np

from raycmax.planner.model.adapters.step_model import relies_on_default
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.solvers.solver import SEARCH, Solver

logger = logging.getLogger(__name__)

_WITHIN = 0.75
"""In steps on every axis. A state in the next cell may just be behind a wall."""


def warn_of_near_miss(solver: Solver, found: SearchResult) -> None:
    """After a search that found no goal. It warns only once."""
    space, expanded, goal = solver.model.space, found.expanded_states, solver.aim.goal
    thorough = found.values[0] == np.inf or found.expansions[0] >= SEARCH.deep * 3 // 4
    comparable = len(goal) <= space.axes and len(expanded) and not solver.model.members.achieved_goal
    if not (thorough and comparable) or solver.notes.near_miss is not None or solver.budget.out_of_time:
        return
    wanted = np.concatenate([np.tile(goal, (len(expanded), 1)), expanded[:, len(goal) :]], axis=1)
    gaps = (np.abs(space.difference(expanded, wanted)) / space.scales).max(axis=1)
    if gaps.min() <= _WITHIN:
        solver.notes.near_miss = expanded[gaps.argmin()].round(9).tolist()
        logger.warning(
            "no move was found that ends at the goal %s; the nearest state is %s. If that is near enough, %s",
            goal.tolist(),
            solver.notes.near_miss,
            "give the model a resolution, a tolerance or an is_goal that says so"
            if relies_on_default(solver.model.raw, "is_goal")
            else "widen the model's goal test, which refuses that state",
        )
