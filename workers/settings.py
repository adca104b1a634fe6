"""Where the jobs run, and how long to wait for them."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from raycmax.common.settings import Settings

_COUNTED = ("expansions", "training_expansions", "max_transitions")


def _is_endless(count: Any) -> bool:
    return isinstance(count, int) and count > sys.maxsize


class WorkerSettings(Settings):
    """The settings of `open_pool`."""

    workers: int = Field(default=0, ge=0)
    """Ray actors that share a slow model's calls and the training. With 0, everything stays in this
    process."""

    address: str | None = None
    """HOST:PORT of a Ray cluster to join, or "auto". Without it, the workers get a private Ray."""

    ship: tuple[Path, ...] = ()
    """Modules, folders and meshes that the model needs on the cluster's other machines. Up to 512 MiB."""

    cluster_wait: float = Field(default=5.0, gt=0, le=2e9)
    """Seconds to wait for a cluster to answer and to have room; raise it for one that autoscales.
    With no worker left, a replacement is awaited for as long."""

    worker_timeout: float = Field(default=120.0, gt=0)
    """Seconds after which a call counts as hung, not slow, and is done again by another worker."""

    worker_restarts: int = Field(default=3, ge=0)
    """How many times each worker is replaced after it is lost."""

    @staticmethod
    def changed(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """Any settings with `changes` to them. Going without workers also leaves the cluster."""
        alone = {"address": None} if str(changes.get("workers")) == "0" else {}
        # A stored run may hold more than 64 bits can count, which meant no limit.
        endless = {name: sys.maxsize for name in _COUNTED if _is_endless(settings.get(name))}
        return {**settings, **endless, **alone, **changes}

    @model_validator(mode="after")
    def _address_needs_workers(self) -> Self:
        if self.address is not None and self.workers == 0:
            raise ValueError(f"address {self.address!r} is set but workers is 0; say how many workers to use")
        return self
