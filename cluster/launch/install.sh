#!/usr/bin/env bash
# Installs the copy of the clone that `ray up` made on this node, at the pinned versions, into ~/raycmax/venv.
# Any arguments are further packages.
set -euo pipefail
cd ~/raycmax

if ! python3 -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'; then
    echo "raycmax needs Python 3.11 to 3.14, and python3 on $(hostname) is $(python3 --version)" >&2
    exit 1
fi
[[ -x venv/bin/pip ]] || python3 -m venv venv
rm -rf source/build # setuptools would take an earlier version's files from it
venv/bin/pip install --quiet --constraint source/constraints.txt "./source[mujoco]" "$@"

# Each of Ray's commands gets a new shell, and `ray down` calls a bare `ray`.
on_path='export PATH="$HOME/raycmax/venv/bin:$PATH"'
grep -qsxF "$on_path" ~/.bashrc || printf '\n%s\n' "$on_path" >>~/.bashrc
