"""Small primitive files and SBPL maps for the tests."""

import json

import numpy as np

from raycmax.planner.agents.shortest import optimal_costs

BOX = [[1.6, 0.9], [1.6, -0.9], [-1.2, -0.9], [-1.2, 0.9]]


def mprim_text(primitives, uneven=True):
    lines = [f"resolution_m: {primitives.resolution}"] + ["min_turning_radius_m: 0.5"] * uneven
    lines += [f"numberofangles: {len(primitives.angles)}"]
    lines += [f"angle:{index} {angle:.8f}" for index, angle in enumerate(primitives.angles) if uneven]
    lines += [f"totalnumberofprimitives: {len(primitives.primitives)}"]
    for index, move in enumerate(primitives.primitives):
        lines += [
            f"primID: {index}",
            f"startangle_c: {move.heading}",
            "endpose_c: {} {} {}".format(*move.end),
        ]
        lines += [f"additionalactioncostmult: {move.multiplier:g}"] + ["turning_radius: 0.0"] * uneven
        lines += [f"intermediateposes: {len(move.poses)}"]
        lines += ["{:.6f} {:.6f} {:.6f}".format(*pose) for pose in move.poses]
    return "\n".join(lines) + "\n"


def nav2_text(primitives):
    metadata = {"grid_resolution": primitives.resolution, "heading_angles": primitives.angles.tolist()}
    moves = [
        {"start_angle_index": move.heading, "end_angle_index": move.end[2], "poses": move.poses[1:].tolist()}
        for move in primitives.primitives
    ]
    return json.dumps({"version": 1.0, "lattice_metadata": metadata, "primitives": moves}, indent=1)


def cfg_text(costs, thresholds=(254, 253, 128), start="0.1 0.1 0", end="0.6 0.1 0", cell=0.25):
    header = {
        "discretization(cells)": f"{len(costs[0])} {len(costs)}",
        "obsthresh": thresholds[0],
        "cost_inscribed_thresh": thresholds[1],
        "cost_possibly_circumscribed_thresh": thresholds[2],
        "cellsize(meters)": cell,
        "nominalvel(mpersecs)": 0.5,
        "timetoturn45degsinplace(secs)": 2.0,
        "start(meters,rads)": start,
        "end(meters,rads)": end,
        "environment": "",
    }
    lines = [f"{key}: {value}" for key, value in header.items()] + [" ".join(map(str, row)) for row in costs]
    return "\n".join(lines) + "\n"


TINY_MPRIM = """resolution_m: 0.250000
numberofangles: 4
totalnumberofprimitives: 2
primID: 0
startangle_c: 0
endpose_c: 2 0 0
additionalactioncostmult: 3
intermediateposes: 3
0.0000 0.0000 0.0000
0.2500 0.0000 0.0000
0.5000 0.0000 0.0000
primID: 1
startangle_c: 0
endpose_c: 0 0 -1
additionalactioncostmult: 1
intermediateposes: 2
0.0000 0.0000 0.0000
0.0000 0.0000 -1.5708
"""
TINY_NAV2 = """{
 "lattice_metadata": {"grid_resolution": 0.25, "num_of_headings": 2,
  "heading_angles": [0.0, 3.14159265]},
 "primitives": [
  {"start_angle_index": 0, "end_angle_index": 0,
   "poses": [[0.25, 0.0, 0.0],
             [0.5, 0.0, 0.0]]},
  {"start_angle_index": 1, "end_angle_index": 1, "poses": [[-0.25, 0.0, 3.14159265]]}
 ]
}
"""
TINY_CFG = cfg_text([[0, 4, 1], [0, 0, 254]])


def optimum(model, start, goal):
    return next(optimal_costs(model, model.snap(np.array([start], float)), np.array([goal], float)))
