"""The one place that tells which kind of outcome model suits a robot."""

from dataclasses import replace

from raycmax.common.errors import InputError
from raycmax.learner.outcomes.arm import ArmFitter
from raycmax.learner.outcomes.control import ControlFitter
from raycmax.learner.outcomes.fitter import Evidence, Fitter
from raycmax.learner.outcomes.lattice import Lattice
from raycmax.learner.outcomes.smooth import SmoothFitter
from raycmax.learner.outcomes.table import TableFitter


def fitter_for(kind: str, evidence: Evidence, may_repeat: bool) -> Fitter:
    """A table while all logged states lie on the model's lattice; else a smooth model."""
    if evidence.model.arm:
        return ArmFitter(evidence)
    if evidence.model.bounds:
        return ControlFitter(evidence)
    if kind == "latest":
        return TableFitter(evidence, None, ("risk", "noise", "change"))
    axes = evidence.model.space.axes
    for name in ("resolution", "noise"):
        if (given := evidence.settings[name]) is not None and len(given) not in (1, axes):
            raise InputError(f"{name} needs one number or {axes}, one per axis, not {len(given)}")
    lattice = Lattice.of(evidence.model, evidence.origin) if may_repeat else None
    if lattice and len(poses := evidence.log.rows["matched"]):  # the very first pose may have been a stray
        lattice = replace(lattice, origin=poses[0, 0].copy())
    if lattice and lattice.holds(evidence.model, evidence.log.rows["matched"]):
        return TableFitter(evidence, lattice, evidence.settings.switch_off)
    return SmoothFitter(evidence)
