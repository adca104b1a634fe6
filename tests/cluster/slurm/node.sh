#!/usr/bin/env bash
# Process 1 of a node: node.sh NAME [SOURCE TARGET]...
set -euo pipefail
(($$ == 1)) || { echo "node.sh must be started in namespaces of its own" >&2; exit 2; }
name=$1
shift

hostname "$name"
cd /
for folder in /tmp /dev/shm; do
    mount -t tmpfs tmpfs "$folder"
done
# Shared folders that the new /tmp has covered.
while (($#)); do
    mkdir -p "$2"
    mount --rbind "$1" "$2"
    shift 2
done

slurmd -D -N "$name" &
wait # bash stays, to reap orphans
