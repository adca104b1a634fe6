"""Finding room for actors."""

import math
from typing import Any

import ray
from ray.util.placement_group import (
    PlacementGroup,
    get_current_placement_group,
    placement_group,
    remove_placement_group,
)
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from raycmax.cluster.session import Session
from raycmax.common.errors import InputError


def _capturing_group() -> PlacementGroup | None:
    captures = ray.get_runtime_context().should_capture_child_tasks_in_placement_group
    return get_current_placement_group() if captures else None


def _spare_cpus(group: PlacementGroup) -> int:
    """The whole ones in its bundles, less those of the task or actor that asks."""
    own = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)  # type: ignore[no-untyped-call]
    return max(0, sum(int(bundle.get("CPU", 0)) for bundle in group.bundle_specs) - math.ceil(own))


class Placement:
    """One place for each worker: on a cluster, a reserved CPU, spread over the nodes.

    Ray moves the places of a lost node to wherever there is room, and an autoscaler sees what is missing.
    A private Ray has nothing to share out, so a second pool fits beside the first. In a placement group
    that captures child tasks, such as a Ray Tune trial's, the places are those that it has reserved.
    """

    def __init__(self, session: Session, workers: int, wait: float) -> None:
        self._session = session
        self._group: PlacementGroup | None = None
        self._lent = _capturing_group()
        if session.private:
            return
        advice = "use fewer, or raise cluster_wait if it autoscales"
        if self._lent is not None:
            if (spare := _spare_cpus(self._lent)) >= workers:
                return
            self._lent = None
            advice = (
                f"the placement group that this program runs in has {spare} to spare, so reserve more there"
            )
        self._group = placement_group([{"CPU": 1.0}] * workers, strategy="SPREAD")
        wait = math.ceil(wait)  # Ray drops the fraction
        try:
            if not self._group.wait(wait):
                free, total = ray.available_resources().get("CPU", 0), ray.cluster_resources().get("CPU", 0)
                raise InputError(
                    f"setting workers = {workers}: each needs a CPU, and after {wait:g} s the cluster has "
                    f"{free:g} of its {total:g} free; {advice}"
                )
        except BaseException:
            self.release()
            raise

    def actor_options(self, index: int) -> dict[str, Any]:
        """The options that put an actor in place `index`."""
        if self._lent is not None:
            return {"num_cpus": 1, "scheduling_strategy": PlacementGroupSchedulingStrategy(self._lent)}
        if self._group is None:
            return {"num_cpus": 0}
        strategy = PlacementGroupSchedulingStrategy(self._group, placement_group_bundle_index=index)
        return {"num_cpus": 1, "scheduling_strategy": strategy}

    def release(self) -> None:
        if self._group is not None and self._session.connected:
            remove_placement_group(self._group)
        self._group = None
