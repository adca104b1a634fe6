#!/usr/bin/env bash
# Process 1 of a node: node.sh NAME CLONE PYTHON_PREFIX
set -euo pipefail
name=$1 clone=$2 python_prefix=$3
(($$ == 1)) || { echo "node.sh must be started in namespaces of its own" >&2; exit 2; }

hostname "$name"
cd /
# The clone is hidden, so that a node has only what `ray up` gave it.
for folder in "$clone" /tmp /dev/shm /run/home; do
    mount -t tmpfs tmpfs "$folder"
done
mkdir -p "$python_prefix"
mount --rbind /run/rig/python "$python_prefix"
touch ~robot/.bashrc

"$(command -v sshd)" -D -e -f /run/rig/sshd_config &
wait # bash stays, to reap orphans
