"""A user's script, run in a network namespace whose only way out is the dead-end interface `out`.

It writes what it saw to the file named by its argument, and exits with its second pool still open.
"""

import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import ray

from raycmax.cluster.joining import session_folder
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings


class Model:
    def home(self):
        print("from the model")
        return str(Path.home())


def packets_out():
    return psutil.net_io_counters(pernic=True)["out"].packets_sent


def on_sigterm(*_):
    sys.exit("our own handler")


def descendants():
    return [process.pid for process in psutil.Process().children(recursive=True)]


signal.signal(signal.SIGTERM, on_sigterm)
environment = dict(os.environ)
seen = {}

with open_pool(Model(), WorkerSettings(workers=1, cluster_wait=60)) as pool:
    os.kill(pool.nodes()[0].pids[0], signal.SIGKILL)  # makes Ray remark on it
    seen["home"] = pool.map(lambda model, snapshot, item: model.home(), [0], Snapshot())[0]
    sockets = psutil.net_connections("inet")
    seen["listeners"] = sorted({each.laddr.ip for each in sockets if not each.raddr})
    seen["same environment"] = dict(os.environ) == environment
    seen["same handler"] = signal.getsignal(signal.SIGTERM) is on_sigterm
    seen["first folder"] = str(session_folder().parent)
    gcs = ray.get_runtime_context().gcs_address
    stranger = f"import ray; ray._raylet.GcsClient(address={gcs!r})"
    stranger = psutil.Popen(
        [sys.executable, "-c", stranger], stderr=-1, env=environment | {"RAY_AUTH_MODE": "disabled"}
    )
    seen["without token"] = stranger.communicate()[1].decode()
seen["left after close"] = descendants()

with ThreadPoolExecutor(1) as short_lived:
    pool = short_lived.submit(open_pool, None, WorkerSettings(workers=1)).result()
seen["second start"] = pool.map(lambda model, snapshot, item: os.getpid(), [0], Snapshot())[0]
seen["second folder"] = str(session_folder().parent)
seen["processes"] = descendants()
seen["packets"] = packets_out()
socket.socket(type=socket.SOCK_DGRAM).sendto(b"does the counter work?", ("198.51.100.1", 9))
seen["packets with a control"] = packets_out()
Path(sys.argv[1]).write_text(json.dumps(seen))
