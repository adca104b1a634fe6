#!/usr/bin/env bash
# One run under SLURM, which goes on in a new allocation when its time is up; see docs/clusters.md.
# In the root of a clone that all nodes share:  sbatch cluster/launch/slurm.sbatch DIR WORLD [OPTION...]
#SBATCH --job-name=raycmax
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail

if (($# < 2 || ${SLURM_JOB_NUM_NODES:-0} < 2)); then
    echo "usage: sbatch [--nodes=2 or more] cluster/launch/slurm.sbatch DIR WORLD [OPTION...]" >&2
    exit 2
fi
out=$1
shift

# --exclusive gives only the site's default memory. A --mem above would make sbatch refuse a user's --mem-per-cpu.
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}
if ((0 < megabytes && megabytes < 2048)); then
    echo "warning: $megabytes MB on a node may be too little for Ray; sbatch --mem=0 asks for all" >&2
fi

# A job that requeued itself from here might never get any further.
trap 'echo "the time was up before the run began; raise --time" >&2; exit 3' USR1

make --silent setup
export PATH=$PWD/.venv/bin:$PATH

# srun hands the token to the workers in their environment.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
RAY_TMPDIR=$(mktemp -d /tmp/rcx-XXXXXX)
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_TMPDIR
# Without the URL, one report would say that reports are off.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
# Otherwise Ray may take 30 s to end, which is all that SLURM usually allows before it kills this script.
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
unset RAY_ADDRESS

# end_within SECONDS PID...
end_within() {
    local deadline=$((SECONDS + $1)) pid
    for pid in "${@:2}"; do
        while kill -0 "$pid" 2>/dev/null; do
            ((SECONDS < deadline)) || kill -KILL "$pid" 2>/dev/null || true
            sleep 0.1 || true # scancel signals this too
        done
    done
}

# By process id, since Ray's own command for stopping would end all of the user's Rays on the node.
tidy_up() {
    trap '' TERM USR1
    local children
    children=$(jobs -p)
    kill $children 2>/dev/null || true
    end_within 10 $children
    rm -rf "$RAY_TMPDIR"
}
trap tidy_up EXIT

# Without this file in its home, a head asks the clouds' metadata addresses where it is.
echo '{}' >"$RAY_TMPDIR/ray_bootstrap_config.yaml"
# Ray's usual ports may be taken. With 0 it picks free ones, except for Ray Client.
options=(--block --disable-usage-stats --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0)
free_port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
# The head offers no CPU, since the driver trains here.
HOME=$RAY_TMPDIR ray start --head "${options[@]}" --port=0 --ray-client-server-port="$free_port" \
    --num-cpus=0 --include-dashboard=false &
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
# Without --no-kill, here and above, the failure of one node would end the step and the job.
# Ray would make the folder readable by all. srun ends its tasks with SIGKILL, so an epilog has to remove it.
srun --nodes="$nodes" --ntasks="$nodes" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \
    --export=ALL --no-kill --kill-on-bad-exit=0 --wait=0 --task-epilog="$PWD/cluster/launch/slurm-epilog.sh" \
    bash -c 'mkdir -p -m 700 "$RAY_TMPDIR" && exec ray start "$@"' ray \
    "${options[@]}" --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK" &

raycmax run --workers $((nodes * SLURM_CPUS_PER_TASK)) --address "$address" --cluster-wait 300 \
    --out "$out" --resume "$@" &
driver=$!
time_is_up=false
trap 'time_is_up=true' USR1
status=0
wait "$driver" || status=$?
if $time_is_up && kill -TERM "$driver" 2>/dev/null; then
    end_within 120 "$driver" # it is saving, but can also go on from its log of steps
    status=0
    wait "$driver" || status=$?
    if ((status > 128)); then
        # In this order, since the requeue ends this script.
        tidy_up
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit "$status"
