"""A script that runs a head without CPUs and two nodes with two each, and obeys lines on standard input.

It must be started in `private_environment`.
"""

import os
import sys

from ray.cluster_utils import Cluster

assert os.environ["HOME"] == os.environ["RAY_TMPDIR"]
QUICK_VERDICT = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 3,
}
cluster = Cluster(
    True, head_node_args={"num_cpus": 0, "include_dashboard": False, "_system_config": QUICK_VERDICT}
)
nodes = {node.node_id: node for node in [cluster.add_node(num_cpus=2) for _ in range(2)]}
print(cluster.address, flush=True)
for line in sys.stdin:
    if line.strip() == "add":
        cluster.add_node(num_cpus=2)
    else:
        cluster.remove_node(nodes[line.strip()], allow_graceful=False)
    print("done", flush=True)
