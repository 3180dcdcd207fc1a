"""A real nginx of one's own, in front of a server: on loopback, with its files in a temporary folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.command_line import wait_until
from support.postgres import free_port

# As root, a worker would become another user, who cannot reach the folder. So there is only one process.
_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://127.0.0.1:{upstream};
            proxy_set_header Host $http_host;
            proxy_read_timeout 1h;
            client_max_body_size 10m;
        }}
    }}
}}
"""


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def proxy_to(upstream):
    """Give the port of a proxy that is set up as the manual says."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs `nginx`; install that package")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="fanfold-nginx-") as folder:
        configuration, log = Path(folder, "nginx.conf"), Path(folder, "error.log")
        configuration.write_text(_CONFIGURATION.format(port=port, upstream=upstream))
        with subprocess.Popen([program, "-p", folder, "-c", configuration, "-e", log]) as process:
            try:
                wait_until(lambda: process.poll() is not None or _answers(port))
                assert process.poll() is None, log.read_text()
                yield port
            finally:
                process.terminate()
