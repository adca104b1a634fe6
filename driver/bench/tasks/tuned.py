"""The rivals' settings, from `raycmax bench tasks --tune`. docs/tasks.md says how they were chosen."""

from typing import Any

TUNED: dict[str, dict[str, dict[str, Any]]] = {
    "point_maze": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 30, "radius": 3},
        "mppi": {"horizon": 20, "noise": 0.5, "temperature": 0.3},
        "mppi-learned": {"learner": "near neighbours", "horizon": 20, "noise": 2, "temperature": 3},
    },
    "fetch_push": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 200, "radius": 3},
        "mppi": {"horizon": 20, "noise": 2, "temperature": 0.3},
        "mppi-learned": {"learner": "far neighbours", "horizon": 10, "noise": 1, "temperature": 0.3},
    },
    "parking": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 30, "radius": 1},
        "mppi": {"horizon": 10, "noise": 1, "temperature": 0.3},
        "mppi-learned": {"learner": "near neighbours", "horizon": 10, "noise": 2, "temperature": 0.3},
    },
    "mountain_car": {
        "replan": {"expansions": 3000},
        "cmaxpp": {"values": "table", "expansions": 200, "radius": 0},
        "mppi": {"horizon": 20, "noise": 1, "temperature": 0.03},
        "mppi-learned": {"learner": "near neighbours", "horizon": 20, "noise": 1, "temperature": 0.3},
    },
    "acrobot": {
        "replan": {"expansions": 300},
        "cmaxpp": {"values": "table", "expansions": 200, "radius": 1},
        "mppi": {"horizon": 10, "noise": 2, "temperature": 0.03},
        "mppi-learned": {"learner": "network", "horizon": 20, "noise": 2, "temperature": 0.03},
    },
    "depot": {
        "replan": {"expansions": 300},
        "cmaxpp": {"values": "table", "expansions": 30, "radius": 3},
        "mppi": {"horizon": 40, "noise": 1, "temperature": 3},
        "mppi-learned": {"learner": "near neighbours", "horizon": 40, "noise": 1, "temperature": 3},
    },
}
