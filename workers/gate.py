"""The class that Ray makes actors of. It checks a node's raycmax before it runs any of that."""

import importlib
from typing import Any


def own_version() -> str:
    return str(importlib.import_module("raycmax").__version__)


def gate_class() -> type:
    """Defined in here so that it travels by value, and is the driver's code whatever the node has."""

    class Actor:
        def start(self, kit: tuple[str, bytes]) -> Any:
            """The driver's version, and the pickled argument of `Actor.start`. A text says what differs."""
            import pickle
            import socket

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
            return self.actor.start(pickle.loads(kit[1]))

        def run(self, call: Any) -> Any:
            return self.actor.run(call)

    return Actor
