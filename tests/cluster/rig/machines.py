"""Machines made of namespaces, on a bridge with no route out. This process stands for the user's own."""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil

from tests.cluster.rig.wheelhouse import build_wheelhouse

CLONE = Path(__file__).resolve().parents[3]
RIG = Path("/run/rig")
HOME = Path("/run/home")
"""Each machine has its own folder at this path."""
USER, KEY = "robot", RIG / "key"
ADDRESSES = {"head": "10.77.0.10", "worker1": "10.77.0.11", "worker2": "10.77.0.12"}
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PATIENCE = 600
"""Seconds for any one stage. Only a failure waits that long."""

SSHD_CONFIG = f"""
HostKey {RIG}/host_key
AuthorizedKeysFile {KEY}.pub
PermitRootLogin prohibit-password
PasswordAuthentication no
StrictModes no
PidFile none
SetEnv PATH={RIG}/bin:{SYSTEM_PATH} PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_FIND_LINKS={RIG}/wheels
"""


def call(*command):
    subprocess.run(list(map(str, command)), check=True, timeout=PATIENCE)


def wait_until(condition, describe_failure, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, describe_failure()
        time.sleep(0.5)


def require_own_namespaces():
    """`ray stop`, which `ray up` and `ray down` call, kills every Ray that it can see."""
    hosts = set(os.environ.get("HOST_NAMESPACES", "").split())
    ours = {os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "net", "pid")}
    alone = os.getpid() == 1 and psutil.pids() == [1]
    connected = any(interface.isup for interface in psutil.net_if_stats().values())
    if not alone or connected or len(hosts) != len(ours) or hosts & ours:
        raise RuntimeError("not in namespaces of its own; start this test with `make test-cluster`")


def _bind(source, target):
    Path(target).mkdir(parents=True, exist_ok=True)
    call("mount", "--rbind", source, target)


def _make_private_folders():
    """New /run and /tmp. The clone and Python stay where they are, even if that is below /tmp."""
    call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    kept = {"clone": CLONE, "venv": Path(sys.prefix).resolve(), "python": Path(sys.base_prefix).resolve()}
    for name, folder in kept.items():
        _bind(folder, RIG / name)
    _bind(sysconfig.get_path("purelib"), RIG / "site-packages")
    call("mount", "-o", "remount,bind,ro", RIG / "site-packages")
    call("mount", "-t", "tmpfs", "tmpfs", "/tmp")
    for name, folder in kept.items():
        if folder.is_relative_to("/tmp"):
            _bind(RIG / name, folder)
    for folder in (HOME, Path("/run/sshd"), RIG / "bin"):
        folder.mkdir(mode=0o755)


def _replace_system_files():
    hosts = {"localhost": "127.0.0.1", "laptop": "10.77.0.1", **ADDRESSES}
    files = {
        # The user has root's id, since the interpreter may lie in root's home.
        "passwd": f"{USER}:*:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/usr/sbin/nologin\n",
        "hosts": "".join(f"{address} {name}\n" for name, address in hosts.items()),
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        "profile": "",
        "bash.bashrc": "",
    }
    for name, text in files.items():
        if Path("/etc", name).exists():
            (RIG / name).write_text(text)
            call("mount", "--bind", RIG / name, f"/etc/{name}")


def make_network():
    """The bridge that machines join, with this process on it as `laptop`."""
    socket.sethostname("laptop")
    call("ip", "link", "set", "lo", "up")
    call("ip", "link", "add", "lan", "up", "type", "bridge")
    call("ip", "address", "add", "10.77.0.1/24", "dev", "lan")


def prepare_site():
    """All that the machines share: a network, keys, a Python and packages to install."""
    require_own_namespaces()
    _make_private_folders()
    _replace_system_files()
    make_network()
    for key in (KEY, RIG / "host_key"):
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    (RIG / "sshd_config").write_text(SSHD_CONFIG)
    (RIG / "bin/python3").write_text(f'#!/bin/sh\nexec "{Path(sys.executable).resolve()}" "$@"\n')
    (RIG / "bin/python3").chmod(0o755)
    build_wheelhouse(RIG / "site-packages", RIG / "wheels")


class Machine:
    """Has its own network, processes, /tmp and home, and at first runs nothing but sshd."""

    def __init__(self, name):
        self._join_network(name)
        enter = f"nsenter --net=/run/netns/{name} unshare --pid --mount --ipc --uts --fork --mount-proc"
        script = [Path(__file__).with_name("node.sh"), name, CLONE, Path(sys.base_prefix).resolve()]
        log = RIG / f"{name}.log"
        with log.open("w") as output:
            self._holder = subprocess.Popen(
                [*enter.split(), "bash", *script], env={"PATH": SYSTEM_PATH}, stdout=output, stderr=output
            )
        wait_until(lambda: "listening" in log.read_text() or self._holder.poll() is not None, log.read_text)
        assert self._holder.poll() is None, log.read_text()
        (self._init,) = psutil.Process(self._holder.pid).children()

    def _join_network(self, name):
        self.name, self.address = name, ADDRESSES[name]
        call("ip", "netns", "add", name)
        call("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        call("ip", "link", "set", name, "master", "lan", "up")
        call("ip", "-n", name, "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            call("ip", "-n", name, "link", "set", device, "up")

    def path(self, path):
        """The machine's `path`, as this process reaches it."""
        return Path(f"/proc/{self._init.pid}/root{path}")

    def processes(self):
        """The command lines of all but its process 1 and its sshd."""
        for process in psutil.process_iter(["name", "cmdline"]):
            if process.info["cmdline"] and not process.info["name"].startswith("sshd"):
                try:
                    if self._init in process.parents():
                        yield " ".join(process.info["cmdline"])[:200]
                except psutil.NoSuchProcess:
                    continue

    def accepts(self, port):
        with socket.socket() as connection:
            connection.settimeout(30)
            return connection.connect_ex((self.address, port)) == 0

    def start(self, command):
        """As its user would type it there."""
        login = [
            "ssh",
            "-i",
            KEY,
            "-o",
            "StrictHostKeyChecking=no",
            "-o",
            "LogLevel=error",
            f"{USER}@{self.address}",
        ]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*login, f"PATH=~/raycmax/venv/bin:$PATH {command}"], text=True, **pipes)

    def signal(self, words, number):
        """The one process of its own whose command line holds this."""
        (found,) = (each for each in self._init.children(recursive=True) if words in " ".join(each.cmdline()))
        found.send_signal(number)

    def plug(self, plugged):
        call("ip", "link", "set", self.name, "up" if plugged else "down")

    def lose_power(self):
        """The cable goes first, so that no peer hears its connections close."""
        self.plug(False)
        self._init.kill()
        self._holder.wait(PATIENCE)
