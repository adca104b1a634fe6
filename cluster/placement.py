"""Finding room for actors."""

from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from raycmax.cluster.session import Session
from raycmax.common.errors import InputError


class Placement:
    """One place for each worker: on a cluster, a reserved CPU, spread over the nodes.

    Ray moves the places of a lost node to wherever there is room, and an autoscaler sees what is missing.
    A private Ray has nothing to share out, so a second pool fits beside the first.
    """

    def __init__(self, session: Session, workers: int, wait: float) -> None:
        self._session = session
        self._group: PlacementGroup | None = None
        if session.private:
            return
        self._group = placement_group([{"CPU": 1.0}] * workers, strategy="SPREAD")
        try:
            if not self._group.wait(wait):
                free, total = ray.available_resources().get("CPU", 0), ray.cluster_resources().get("CPU", 0)
                raise InputError(
                    f"setting workers = {workers}: each needs a CPU, and after {wait:g} s the cluster has "
                    f"{free:g} of its {total:g} free; use fewer, or raise cluster_wait if it autoscales"
                )
        except BaseException:
            self.release()
            raise

    def actor_options(self, index: int) -> dict[str, Any]:
        """The options that put an actor in place `index`."""
        if self._group is None:
            return {"num_cpus": 0}
        strategy = PlacementGroupSchedulingStrategy(self._group, placement_group_bundle_index=index)
        return {"num_cpus": 1, "scheduling_strategy": strategy}

    def release(self) -> None:
        if self._group is not None and self._session.connected:
            remove_placement_group(self._group)
        self._group = None
