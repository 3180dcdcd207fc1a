"""Runs a command in a network namespace that has only loopback, for peers that would report their use."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_UNSHARE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
_OWN_NAMESPACE = "/proc/self/ns/net"
_SET_FLAGS, _UP = 0x8914, 1


def what_is_missing() -> str | None:
    if not shutil.which("unshare"):
        return "it may only run in a network namespace, and unshare is missing"
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        return "it may only run in a network namespace, and none can be made here"
    return None


def cut_off(argv: list[str]) -> list[str]:
    """Each program in the returned command replaces the one before, so the exit status is that of `argv`."""
    return [*_UNSHARE, sys.executable, "-P", __file__, os.readlink(_OWN_NAMESPACE), *argv]


if __name__ == "__main__":
    outside, *command = sys.argv[1:]
    if os.readlink(_OWN_NAMESPACE) == outside:
        sys.exit("this must run in a namespace of its own")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.execv(command[0], command)
