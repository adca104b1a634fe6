# A cluster of machines that you reach by ssh. Run `ray up` in the root of the clone; see docs/clusters.md.
# Change the addresses (the head's appears twice), the user and the key.
cluster_name: raycmax
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/raycmax_cluster # Ray copies it to the head, so use it for nothing else

# Relative to the clone. Naming the parts keeps Ray from reading all of .venv and runs/.
file_mounts:
  ~/raycmax/source/pyproject.toml: pyproject.toml
  ~/raycmax/source/constraints.txt: constraints.txt
  ~/raycmax/source/README.md: README.md
  ~/raycmax/source/raycmax: raycmax
  ~/raycmax/source/cluster: cluster
  ~/raycmax/source/common: common
  ~/raycmax/source/driver: driver
  ~/raycmax/source/learner: learner
  ~/raycmax/source/planner: planner
  ~/raycmax/source/workers: workers
  ~/raycmax/source/worlds: worlds
rsync_exclude: [__pycache__]

initialization_commands: []
setup_commands:
  - bash ~/raycmax/source/cluster/launch/install.sh
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # The head's list of running workers outlives `ray down`, and would keep them from being started again.
  - rm -f "${RAY_TMPDIR:-${TMPDIR:-/tmp}}"/ray/cluster-raycmax.state
  # The head offers no CPU, since the driver trains there. Only the first autoscaler keeps track of a head
  # on premises. Without the URL, one report would say that reports are off.
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=off
    ray start --head --node-ip-address=192.0.2.10 --port=6379 --num-cpus=0
    --autoscaling-config=~/ray_bootstrap_config.yaml --include-dashboard=false --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
  - bash ~/raycmax/source/cluster/launch/end-with-raylet.sh
