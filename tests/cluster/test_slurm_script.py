"""The batch script among stand-ins. `make test-slurm` runs it under the real Slurm."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.test_launch_files import LAUNCH, run_options
from tests.workers.support import eventually


class Slurm:
    """Runs the batch script with stand-ins for all that it calls, which write down how they were called."""

    NOTE = 'name=${0##*/}; env >"$NOTES/$name.env"; echo $$ >"$NOTES/$name.pid"; echo "$@" >"$NOTES/$name"'
    HEAD = 'mkdir "$RAY_TMPDIR/ray"; echo head:6379 >"$RAY_TMPDIR/ray/ray_current_cluster"; exec sleep 60'

    def __init__(self, folder, driver):
        self.folder = folder
        bodies = {"make": "", "scontrol": "", "ray": self.HEAD, "srun": "exec sleep 60", "raycmax": driver}
        for name, body in bodies.items():
            (folder / "bin").mkdir(exist_ok=True)
            (folder / "bin" / name).write_text(f"#!/bin/bash\n{self.NOTE}\n{body}\n")
            (folder / "bin" / name).chmod(0o755)
        (folder / "bin/python").symlink_to(Path(sys.executable).resolve())
        job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "3", "SLURM_CPUS_PER_TASK": "8"}
        self.script = subprocess.Popen(
            ["bash", LAUNCH / "slurm.sbatch", "runs/a", "lift", "--seed", "3"],
            cwd=folder,
            env={"PATH": f"{folder}/bin:/usr/bin:/bin", "NOTES": folder, "SLURMD_NODENAME": "n1", **job},
        )

    def words(self, name):
        return (self.folder / name).read_text().split()

    def environment(self, name):
        return dict(
            line.partition("=")[::2] for line in (self.folder / f"{name}.env").read_text().split("\n")
        )


AWAIT_SRUN = 'until [[ -s "$NOTES/srun" ]]; do sleep 0.05; done'


@pytest.mark.process
def test_the_slurm_script_runs_on_a_discreet_cluster_and_ends_it(tmp_path):
    slurm = Slurm(tmp_path, driver=f"{AWAIT_SRUN}; exit 1")
    assert slurm.script.wait(60) == 1
    options = run_options(slurm.words("raycmax"))
    assert (options["world"], options["seed"], options["workers"]) == ("lift", "3", "16")
    assert (str(options["out"]), options["resume"], options["address"]) == ("runs/a", True, "head:6379")
    assert {"--include-dashboard=false", "--disable-usage-stats"} <= {*slurm.words("ray")}
    assert "--address=head:6379" in slurm.words("srun")
    head, workers, driver = map(slurm.environment, ("ray", "srun", "raycmax"))
    assert (head["RAY_AUTH_MODE"], head["RAY_USAGE_STATS_REPORT_URL"]) == ("token", "off")
    assert len(head["RAY_AUTH_TOKEN"]) == 64
    assert head["RAY_AUTH_TOKEN"] == workers["RAY_AUTH_TOKEN"] == driver["RAY_AUTH_TOKEN"]
    assert not any(Path("/proc", *slurm.words(f"{name}.pid")).exists() for name in ("ray", "srun"))
    assert not Path(head["RAY_TMPDIR"]).exists()
    assert not (tmp_path / "scontrol").exists()


@pytest.mark.process
def test_the_slurm_script_lets_the_run_save_before_it_requeues(tmp_path):
    save = "trap 'sleep 0.3; [[ -e scontrol ]] || touch saved; exit 143' TERM"
    slurm = Slurm(tmp_path, driver=f"{save}; touch running; for _ in {{1..1200}}; do sleep 0.05; done")
    eventually((tmp_path / "running").exists)
    slurm.script.send_signal(signal.SIGUSR1)
    slurm.script.wait(60)
    assert (tmp_path / "saved").exists()
    assert slurm.words("scontrol") == ["requeue", "7"]
