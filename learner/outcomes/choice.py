"""The one place that tells which kind of outcome model suits a robot."""

from raycmax.common.errors import InputError
from raycmax.learner.outcomes.fitter import Evidence, Fitter
from raycmax.learner.outcomes.lattice import Lattice
from raycmax.learner.outcomes.smooth import SmoothFitter
from raycmax.learner.outcomes.table import TableFitter


def fitter_for(kind: str, evidence: Evidence, may_repeat: bool) -> Fitter:
    """A table while states repeat, which one real state off the lattice disproves; else a smooth model."""
    if kind == "latest":
        return TableFitter(evidence, None, ("risk", "noise", "change"))
    axes = evidence.model.space.axes
    for name in ("resolution", "noise"):
        if (given := evidence.settings[name]) is not None and len(given) not in (1, axes):
            raise InputError(f"{name} needs one number or {axes}, one per axis, not {len(given)}")
    lattice = Lattice.of(evidence.model, evidence.origin) if may_repeat else None
    if lattice and lattice.holds(evidence.model, evidence.log.rows["matched"].reshape(-1, axes)):
        return TableFitter(evidence, lattice, evidence.settings.switch_off)
    return SmoothFitter(evidence)
