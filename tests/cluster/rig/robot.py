"""A robot's own program on a node of the cluster. It drives trip after trip, until it finds /tmp/stop."""

import socket
import time
from pathlib import Path

import raycmax
from raycmax.worlds.grid import make_grid

problem = make_grid(0, size=12, hidden_walls=0.1)
with raycmax.Fleet.join("yard", problem.model, out="fleet", cluster_wait=600) as fleet:
    agent = fleet.agent(socket.gethostname())
    while not Path("/tmp/stop").exists():
        seen, _ = problem.env.reset()
        while (action := agent.act(state := seen["observation"], seen["desired_goal"])) is not None:
            seen, reward, *_ = problem.env.step(action)
            agent.observe(state, action, -reward, seen["observation"])
            time.sleep(0.02)
        agent.end_repetition()
