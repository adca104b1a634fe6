"""The process that starts a private Ray and ends it when the driver goes, however it goes.

It is run as a script by `private.py`, in the environment that Ray needs, and imports nothing of ours.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import socket
import sys
import threading
import time
import traceback

import ray

# isort: split
import psutil  # type: ignore[import-untyped]  # Ray bundles it

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.2
VITAL_SERVERS = ("gcs_server", "raylet")


def run_ray(driver: socket.socket, cpus: int, store_bytes: int, over: threading.Event) -> None:
    """Start Ray, tell the driver its address, and set `over` if it fails."""
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            num_cpus=cpus,
            object_store_memory=store_bytes,
            resources={"TPU": 0},  # Ray would ask a metadata server about any TPU that it found.
        )
        servers = [child for child in psutil.Process().children() if child.name() in VITAL_SERVERS]
        driver.sendall(f"{ray.get_runtime_context().gcs_address}\n".encode())
        # This thread has to stay, since Linux kills the servers when the thread that started them ends.
        while not psutil.wait_procs(servers, timeout=POLL_SECONDS)[0]:
            time.sleep(POLL_SECONDS)
    except Exception:
        traceback.print_exc()
    over.set()


def end_descendants() -> None:
    """SIGKILL also ends a stopped process, and Ray holds nothing that needs saving."""
    for _ in range(5):
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=2)


def main() -> None:
    folder = sys.argv[1]
    driver_pid, descriptor, cpus, store_bytes = map(int, sys.argv[2:])
    driver = socket.socket(fileno=descriptor)
    if sys.platform == "linux":
        # Adopt orphans, such as the simulator of a killed actor, so that they stay among our descendants.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    threading.Thread(target=run_ray, args=(driver, cpus, store_bytes, over), daemon=True).start()
    # A fork of the driver may keep its end of the socket open, so the parent's id is watched too.
    while not over.is_set() and os.getppid() == driver_pid:
        if select.select([driver], [], [], POLL_SECONDS)[0]:
            break
    end_descendants()
    shutil.rmtree(folder, ignore_errors=True)
    # The group is our own. This skips Ray's exit hooks, which would wait for the dead servers.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
