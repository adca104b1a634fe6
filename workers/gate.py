"""The class that Ray makes actors of. It checks a node's raycmax before it runs any of that."""

import importlib
from collections.abc import Sequence
from typing import Any

NAMESPACE = "raycmax"
"""Of the actors that have names."""


def own_version() -> str:
    return str(importlib.import_module("raycmax").__version__)


def gate_class() -> type:
    """Defined in here so that it travels by value, and is the driver's code whatever the node has."""

    class Actor:
        def __init__(self, kits: Sequence[Any] = ()) -> None:
            """One that a fleet shares is given the ref of its kit, with which it starts again by itself."""
            self.kits = kits
            self.started: Any = None

        def start(self, kit: tuple[str, bytes] | None) -> Any:
            """The driver's version, and the pickled argument of `Actor.start`. A text says what differs."""
            import pickle
            import socket

            if kit is None:
                return self.started or self.start(importlib.import_module("ray").get(self.kits[0]))
            try:
                version = f"raycmax {importlib.import_module('raycmax').__version__}"
            except ImportError:
                version = "no raycmax"
            if version != f"raycmax {kit[0]}":
                return (
                    f"the driver has raycmax {kit[0]}, but the node {socket.gethostname()} has {version}; "
                    "install the same version on every node"
                )
            if not hasattr(self, "actor"):
                self.actor = importlib.import_module("raycmax.workers.actor").Actor()
            self.started = self.actor.start(pickle.loads(kit[1]))
            return self.started

        def run(self, call: Any) -> Any:
            return started if isinstance(started := self.start(None), str) else self.actor.run(call)

    return Actor
