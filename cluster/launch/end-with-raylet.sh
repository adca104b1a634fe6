#!/usr/bin/env bash
# Run after `ray start` on a node that is not the head. `ray down` stops only the head. In time this
# node's raylet gives up and takes most of Ray with it, but the log monitor would run for ever.
set -euo pipefail
raylet=$(pgrep --newest --euid "$EUID" --exact raylet)
monitor=$(pgrep --newest --euid "$EUID" --full '/log_monitor\.py')
nohup setsid --fork sh -c "while kill -0 $raylet; do sleep 1; done; kill $monitor" </dev/null &>/dev/null
