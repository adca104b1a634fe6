#!/usr/bin/env bash
# One run under SLURM, which goes on in a new allocation when its time is up; see docs/clusters.md.
# In the root of a clone that all nodes share:  sbatch cluster/launch/slurm.sbatch DIR WORLD [OPTION...]
# This file has never been launched by SLURM.
#SBATCH --job-name=raycmax
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if (($# < 2 || ${SLURM_JOB_NUM_NODES:-0} < 2)); then
    echo "usage: sbatch [--nodes=2 or more] cluster/launch/slurm.sbatch DIR WORLD [OPTION...]" >&2
    exit 2
fi
out=$1
shift

make --silent setup
export PATH=$PWD/.venv/bin:$PATH

# srun hands the token to the workers in their environment.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
RAY_TMPDIR=$(mktemp -d /tmp/rcx-XXXXXX)
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_TMPDIR
# Without the URL, one report would say that reports are off.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
unset RAY_ADDRESS

# By process id, since Ray's own command for stopping would end all of the user's Rays on the node.
tidy_up() {
    kill $(jobs -p) 2>/dev/null || true
    wait
    rm -rf "$RAY_TMPDIR"
}
trap tidy_up EXIT

# Without this file in its home, a head asks the clouds' metadata addresses where it is.
echo '{}' >"$RAY_TMPDIR/ray_bootstrap_config.yaml"
# The head offers no CPU, since the driver trains here.
HOME=$RAY_TMPDIR ray start --head --block --port=6379 --num-cpus=0 --include-dashboard=false --disable-usage-stats &
head=$!
address_file=$RAY_TMPDIR/ray/ray_current_cluster
deadline=$((SECONDS + 300))
until [[ -s $address_file ]]; do
    if ! kill -0 "$head" 2>/dev/null || ((SECONDS > deadline)); then
        echo "Ray's head did not start" >&2
        exit 3
    fi
    sleep 0.2
done
address=$(<"$address_file")

nodes=$((SLURM_JOB_NUM_NODES - 1))
srun --nodes="$nodes" --ntasks="$nodes" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \
    --export=ALL --kill-on-bad-exit=0 --wait=0 \
    ray start --block --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK" --disable-usage-stats &

time_is_up=false
trap 'time_is_up=true; kill -TERM "$driver"' USR1
raycmax run --workers $((nodes * SLURM_CPUS_PER_TASK)) --address "$address" --cluster-wait 300 \
    --out "$out" --resume "$@" &
driver=$!
status=0
wait "$driver" || status=$?
if $time_is_up; then
    wait "$driver" || true # the signal cut the first wait short, and the run is saving
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
