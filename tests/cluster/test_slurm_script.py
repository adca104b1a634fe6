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

    def __init__(self, folder, driver, **others):
        self.folder = folder
        bodies = {"make": "", "scontrol": "", "ray": self.HEAD, "srun": "exec sleep 60", "raycmax": driver}
        for name, body in (bodies | others).items():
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

RUN_ON = "touch running; for _ in {1..1200}; do sleep 0.05; done"


@pytest.mark.process
def test_the_slurm_script_runs_on_a_discreet_cluster_and_ends_it(tmp_path):
    slurm = Slurm(tmp_path, driver=f"{AWAIT_SRUN}; exit 1")
    assert slurm.script.wait(60) == 1
    options = run_options(slurm.words("raycmax"))
    assert (options["world"], options["seed"], options["workers"]) == ("lift", "3", "16")
    assert (str(options["out"]), options["resume"], options["address"]) == ("runs/a", True, "head:6379")
    assert {"--include-dashboard=false", "--disable-usage-stats"} <= {*slurm.words("ray")}
    assert {"--address=head:6379", "--no-kill"} <= set(slurm.words("srun"))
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
    slurm = Slurm(tmp_path, driver=f"{save}; {RUN_ON}", scontrol="[[ -e $RAY_TMPDIR ]] || touch tidy")
    eventually((tmp_path / "running").exists)
    slurm.script.send_signal(signal.SIGUSR1)
    slurm.script.wait(60)
    assert (tmp_path / "saved").exists()
    assert slurm.words("scontrol") == ["requeue", "7"]
    assert (tmp_path / "tidy").exists()


@pytest.mark.process
@pytest.mark.parametrize("status", [0, 3])
def test_a_run_that_ends_or_fails_to_save_as_the_time_is_up_is_not_requeued(tmp_path, status):
    slurm = Slurm(tmp_path, driver=f"trap 'exit {status}' TERM; {RUN_ON}")
    eventually((tmp_path / "running").exists)
    slurm.script.send_signal(signal.SIGUSR1)
    assert slurm.script.wait(60) == status
    assert not (tmp_path / "scontrol").exists()


@pytest.mark.process
def test_a_time_limit_that_leaves_no_time_to_start_is_named(tmp_path, capfd):
    slurm = Slurm(tmp_path, driver="", make="kill -USR1 $PPID")
    assert slurm.script.wait(60) == 3
    assert "raise --time" in capfd.readouterr().err
    assert not (tmp_path / "scontrol").exists()


@pytest.mark.process
def test_a_ray_that_will_not_end_is_killed_before_slurm_would_kill_the_script(tmp_path):
    slurm = Slurm(tmp_path, driver=RUN_ON, ray=f"trap '' TERM; {Slurm.HEAD}")
    eventually((tmp_path / "running").exists)
    slurm.script.terminate()
    slurm.script.wait(30)
    assert not Path("/proc", *slurm.words("ray.pid")).exists()
    assert not Path(slurm.environment("ray")["RAY_TMPDIR"]).exists()


@pytest.mark.process
def test_the_epilog_spares_a_folder_that_the_script_did_not_make(tmp_path):
    subprocess.run([LAUNCH / "slurm-epilog.sh"], env={"RAY_TMPDIR": tmp_path}, check=True)
    assert tmp_path.exists()
