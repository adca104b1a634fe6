"""The rivals' settings, from which `raycmax bench tasks --tune` starts. docs/tasks.md has the method."""

from typing import Any

_MPPI = "horizon", "noise", "temperature", "penalty", "learner", "spacing"


def _mppi(*values: Any) -> dict[str, Any]:
    return dict(zip(_MPPI, values, strict=False))


TUNED: dict[str, dict[str, dict[str, Any]]] = {
    "point_maze": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 30, "radius": 3},
        "mppi": _mppi(80, 0.25, 0.3, 100),
        "mppi-learned": _mppi(20, 2, 3, 100, "near neighbours"),
        "kmppi": _mppi(20, 4, 1, 100, "near neighbours", 2),
    },
    "fetch_push": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 30, "radius": 3},
        "mppi": _mppi(5, 4, 0.3, 100),
        "mppi-learned": _mppi(10, 1, 0.3, 100, "far neighbours"),
        "kmppi": _mppi(10, 2, 0.3, 100, "far neighbours", 2),
    },
    "parking": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 30, "radius": 1},
        "mppi": _mppi(10, 1, 0.3, 100),
        "mppi-learned": _mppi(10, 2, 0.3, 100, "network"),
        "kmppi": _mppi(10, 4, 0.3, 100, "far neighbours", 2),
    },
    "mountain_car": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 1000, "radius": 0},
        "mppi": _mppi(20, 1, 0.03, 100),
        "mppi-learned": _mppi(20, 1, 0.3, 100, "near neighbours"),
        "kmppi": _mppi(20, 1, 0.3, 100, "far neighbours", 2),
    },
    "acrobot": {
        "replan": {"expansions": 300},
        "cmaxpp": {"values": "table", "expansions": 1000, "radius": 1},
        "mppi": _mppi(20, 2, 0.03, 100),
        "mppi-learned": _mppi(20, 4, 0.03, 100, "network"),
        "kmppi": _mppi(10, 4, 0.03, 100, "network", 2),
    },
    "depot": {
        "replan": {"expansions": 100},
        "cmaxpp": {"values": "table", "expansions": 1000, "radius": 3},
        "mppi": _mppi(40, 1, 3, 100),
        "mppi-learned": _mppi(80, 1, 3, 100, "near neighbours"),
        "kmppi": _mppi(40, 1, 3, 100, "near neighbours", 2),
    },
    "race": {
        "mppi": _mppi(10, 2, 3, 100),
        "mppi-learned": _mppi(20, 1, 10, 10, "near neighbours"),
        "specialist": {"grip": 9, "lookahead": 0.5, "lookahead_seconds": 0.15},
        "kmppi": _mppi(20, 1, 10, 10, "near neighbours", 2),
    },
    "drone": {
        "mppi": _mppi(20, 1, 3, 100),
        "mppi-learned": _mppi(20, 4, 10, 100, "far neighbours"),
        "kmppi": _mppi(20, 4, 10, 100, "far neighbours", 2),
    },
    "lunar_lander": {
        "mppi": _mppi(40, 1, 1, 100),
        "mppi-learned": _mppi(40, 0.5, 0.3, 100, "near neighbours"),
        "kmppi": _mppi(40, 1, 0.3, 100, "far neighbours", 8),
    },
}
