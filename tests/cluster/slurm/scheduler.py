"""Slurm on two nodes made of namespaces. This process stands for the login node and runs the controller."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from tests.cluster.rig.machines import (
    CLONE,
    HOME,
    RIG,
    SYSTEM_PATH,
    USER,
    Machine,
    _make_private_folders,
    _replace_system_files,
    make_network,
    require_own_namespaces,
    wait_until,
)

NODES = ("head", "worker1")
PATIENCE = 240
"""Seconds for any one stage. Only a failure waits that long."""
SLURM = RIG / "slurm"
ENVIRONMENT = {
    "HOME": str(HOME),
    "USER": USER,
    "PATH": SYSTEM_PATH,
    "LANG": "C.UTF-8",
    "PYTHONPATH": str(CLONE),  # a linked .venv would import another clone
    "SLURM_CONF": str(SLURM / "slurm.conf"),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
}

# Memory is enforced by polling, since cgroups would be the host's. The default is too little for Ray.
# A requeued job waits until its credential has expired.
CONFIG = f"""
ClusterName=rig
SlurmctldHost=laptop
SlurmUser={USER}
SlurmdUser={USER}
AuthInfo=socket={SLURM}/munge.socket,cred_expire=10
StateSaveLocation={SLURM}/state
SlurmdSpoolDir={SLURM}/spool-%n
SlurmctldPidFile={SLURM}/controller.pid
SlurmdPidFile={SLURM}/%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=5
JobAcctGatherParams=OverMemoryKill
NodeName={",".join(NODES)} CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES
"""


def slurm(*command):
    """What the command prints, typed in the user's home."""
    done = subprocess.run(
        list(map(str, command)), cwd=HOME, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr + daemon_logs()
    return done.stdout.strip()


def daemon_logs():
    return "".join(f"\n--- {log.name}\n{log.read_text()[-1000:]}" for log in SLURM.glob("*.log"))


def _start(name, *command):
    with (SLURM / f"{name}.log").open("w") as log:
        return subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=log, stderr=log)


class Node(Machine):
    """Has its own network, processes, /tmp and /dev/shm, shares all other files, and runs slurmd."""

    def __init__(self, name):
        self._join_network(name)
        shared = {"clone": CLONE, "venv": Path(sys.prefix), "python": Path(sys.base_prefix)}
        covered = [
            path
            for kept, folder in shared.items()
            if folder.resolve().is_relative_to("/tmp")
            for path in (RIG / kept, folder.resolve())
        ]
        self._network = ["nsenter", f"--net=/run/netns/{name}"]
        enter = "unshare --pid --mount --ipc --uts --fork --mount-proc bash"
        script = Path(__file__).with_name("node.sh")
        self._holder = _start(name, *self._network, *enter.split(), script, name, *covered)
        wait_until((SLURM / f"{name}.pid").exists, daemon_logs, PATIENCE)
        (self._init,) = psutil.Process(self._holder.pid).children()
        self._at_first = self._files()

    def _files(self):
        return {
            f"{folder}/{name}" for folder in ("/tmp", "/dev/shm") for name in os.listdir(self.path(folder))
        }

    def leftovers(self):
        """The processes and temporary files that the node did not begin with."""
        processes = [line for line in self.processes() if not line.startswith("slurmd -D")]
        return [f"{self.name}: {item}" for item in (*processes, *(self._files() - self._at_first))]

    def actors(self):
        found = psutil.process_iter(["cmdline"])
        actors = [each for each in found if "".join(each.info["cmdline"] or ()).startswith("ray::Actor")]
        return [actor for actor in actors if self._init in actor.parents()]

    def occupy(self, *ports):
        """Listen there, as another service on the node might."""
        listen = (
            f"import signal, socket; held = [socket.create_server(('', p)) for p in {ports}]; signal.pause()"
        )
        _start(f"{self.name}-service", *self._network, sys.executable, "-c", listen)
        wait_until(lambda: all(map(self.accepts, ports)), daemon_logs, PATIENCE)


def _furnish_home():
    """What the script needs of a clone. The files are dated so that `make setup` has nothing to do."""
    (HOME / ".venv").symlink_to(Path(sys.prefix).resolve())
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CLONE / name, HOME)
        os.utime(HOME / name, (1, 1))
    shutil.copytree(CLONE / "cluster/launch", HOME / "cluster/launch")
    (HOME / "ray_bootstrap_config.yaml").write_text("{}\n")  # keeps a head from asking for cloud metadata


def start_slurm():
    """Returns the nodes, once they take jobs."""
    require_own_namespaces()
    _make_private_folders()
    _replace_system_files()
    _furnish_home()
    make_network()
    (SLURM / "state").mkdir(parents=True)
    (SLURM / "slurm.conf").write_text(CONFIG)
    (SLURM / "munge.key").touch(0o600)
    (SLURM / "munge.key").write_bytes(secrets.token_bytes(128))
    files = [f"--{kind}-file={SLURM}/munge.{kind}" for kind in ("key", "pid", "seed")]
    _start("munge", "munged", "--foreground", "--force", f"--socket={SLURM}/munge.socket", *files)
    wait_until((SLURM / "munge.socket").exists, daemon_logs, PATIENCE)
    _start("controller", "slurmctld", "-D")
    nodes = [Node(name) for name in NODES]
    wait_until(lambda: slurm("sinfo", "--noheader", "--format=%D %t") == "2 idle", daemon_logs, PATIENCE)
    return nodes


class Job:
    """The shipped script, submitted as docs/clusters.md says, with one worker."""

    def __init__(self, folder, *arguments, memory=("--mem=0",)):
        self.folder = HOME / folder
        options = ("--parsable", "--nodes=2", "--cpus-per-task=1", *memory)
        self.id = slurm("sbatch", *options, "cluster/launch/slurm.sbatch", folder, *arguments)

    def __getitem__(self, field):
        return re.search(rf"\b{field}=(\S*)", slurm("scontrol", "show", "job", self.id))[1]

    def output(self):
        log = HOME / f"slurm-{self.id}.out"
        return log.read_text(errors="replace") if log.exists() else ""

    def ended(self):
        return self["JobState"] not in ("PENDING", "RUNNING", "COMPLETING")

    def _describe(self):
        return f"{self['JobState']}\n{self.output()}{daemon_logs()}"

    def reach(self, condition):
        """Wait for something that has to happen before the job ends."""
        wait_until(lambda: condition() or self.ended(), self._describe, PATIENCE)
        assert not self.ended(), self._describe()

    def finish(self):
        """Returns the final state."""
        wait_until(self.ended, self._describe, PATIENCE)
        print(self._describe())  # pytest shows it if the test fails
        return self["JobState"]

    def set_minutes(self, limit):
        slurm("scontrol", "update", f"JobId={self.id}", f"TimeLimit={limit}")
