#!/usr/bin/env bash
# SLURM runs this on each worker's node when the Ray that slurm.sbatch started there has ended.
if [[ ${RAY_TMPDIR:-} == /tmp/rcx-?????? ]]; then
    rm -rf "$RAY_TMPDIR"
fi
