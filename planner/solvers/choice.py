"""The one place that tells which solver suits a robot."""

from raycmax.planner.belief import Belief
from raycmax.planner.outcomes.arm import ArmOutcomes
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.table import TableOutcomes
from raycmax.planner.solvers.joint_space import JointSolver
from raycmax.planner.solvers.lattice import LatticeSolver
from raycmax.planner.solvers.merging import MergingSolver
from raycmax.planner.solvers.solver import Solver
from raycmax.planner.solvers.trajectory import TrajectorySolver
from raycmax.planner.solvers.value_iteration import ValueIteration


def solver_for(belief: Belief) -> type[Solver]:
    if isinstance(belief.outcomes, ArmOutcomes):
        return JointSolver
    if isinstance(belief.outcomes, ControlOutcomes):
        return TrajectorySolver
    if not isinstance(belief.outcomes, TableOutcomes):
        return MergingSolver
    return ValueIteration if belief.outcomes.noise else LatticeSolver
