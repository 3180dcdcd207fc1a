"""A two-node Ray cluster inside a network namespace that has only loopback.

Ray asks cloud metadata addresses when it starts, even with its usage statistics off. So it is never started outside
such a namespace, and whatever talks to it enters the same one. Run as a script, this file is the namespace's keeper.
"""

import contextlib
import fcntl
import importlib.util
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ADDRESS = "127.0.0.1:6379"
"""Every port is free in a new namespace."""

_AS_ROOT = os.geteuid() == 0
_UNSHARE = ["unshare", "--net", *([] if _AS_ROOT else ["--map-root-user"])]


def what_is_missing():
    if importlib.util.find_spec("ray") is None:
        return "Ray is not installed; pip install '.[ray]'"
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        return "Ray may only start in a network namespace, and unshare or nsenter is missing"
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        return "Ray may only start in a network namespace, and none can be made here"
    return None


class RayCluster:
    def __init__(self):
        self._home = tempfile.TemporaryDirectory(prefix="ray")  # Short, since it will hold Unix sockets.
        Path(self._home.name, "ray_bootstrap_config.yaml").write_text("{}")
        self.env = {
            "HOME": self._home.name,
            "RAY_TMPDIR": self._home.name,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        self._log = Path(self._home.name, "keeper.log")
        with self._log.open("w") as log:
            self._keeper = subprocess.Popen(
                [*_UNSHARE, sys.executable, "-P", __file__, os.readlink("/proc/self/ns/net")],
                env=os.environ | self.env,
                cwd=self._home.name,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        as_user = [] if _AS_ROOT else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={self._keeper.pid}", "--net", *as_user]
        """Put before a command, this runs it where the cluster can be reached."""
        self._await_keeper()

    def kill_second_node(self):
        self._tell("kill")

    def add_second_node(self):
        self._tell("add")

    def close(self):
        with self._home:
            self._keeper.communicate(timeout=60)

    def _tell(self, command):
        print(command, file=self._keeper.stdin, flush=True)
        self._await_keeper()

    def _await_keeper(self):
        assert self._keeper.stdout.readline() == "ready\n", self._log.read_text()


def _bring_up_loopback():
    assert os.readlink("/proc/self/ns/net") != sys.argv[1], "this must run in a namespace of its own"
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def _keep():
    _bring_up_loopback()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000, "memory": 10**9}
    # Notice a dead node in about three seconds, not half a minute.
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    head = {**node, "include_dashboard": False, "gcs_server_port": 6379, "_system_config": quick}
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(initialize_head=True, head_node_args=head)
        cleanup.callback(cluster.shutdown)
        second = cluster.add_node(**node, num_gpus=1)
        print("ready", file=replies)
        for command in sys.stdin:
            if command == "kill\n":
                cluster.remove_node(second, allow_graceful=False)
            else:
                second = cluster.add_node(**node, num_gpus=1)
            print("ready", file=replies)


if __name__ == "__main__":
    _keep()
