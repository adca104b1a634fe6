# A cluster on AWS. Run `ray up` in the root of the clone; see docs/clusters.md.
# This file has never been launched: it is only checked against Ray's schema.
cluster_name: raycmax
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # or `ray down` would leave stopped instances, whose disks are billed

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # the driver trains here
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image YOUR_IMAGE # the id of Ubuntu 24.04 for amd64 in the region
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 60, VolumeType: gp3, DeleteOnTermination: true}
  worker:
    min_workers: 2
    max_workers: 8
    resources: {CPU: 4} # the instance's cores; its 8 vCPUs are their threads
    node_config:
      InstanceType: c6i.2xlarge
      ImageId: *image
      BlockDeviceMappings: *disk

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

# Every list is spelled out, since Ray's defaults install a nightly build and publish the dashboard.
initialization_commands:
  - cloud-init status --wait || true # the first boot holds the package lists
  - sudo apt-get update -qq
  - sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=600 python3-venv
setup_commands: []
head_setup_commands:
  - bash ~/raycmax/source/cluster/launch/install.sh boto3 # the autoscaler's client
worker_setup_commands:
  - bash ~/raycmax/source/cluster/launch/install.sh

head_start_ray_commands:
  - ray stop
  # Without the URL, one report would say that reports are off.
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=off
    ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml --include-dashboard=false --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
