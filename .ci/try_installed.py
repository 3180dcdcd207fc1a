"""Tries an installed fanfold, in an empty folder: the command, the server with its page, and the Python API."""

import json
import re
import shutil
import subprocess
import sys
import urllib.request
from importlib import metadata
from pathlib import Path

import fanfold

RESULT = {"texts": 3, "words": 7}


def command(*words):
    return subprocess.run(["fanfold", *words], stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout


def try_the_package():
    package = Path(fanfold.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    assert (package / "py.typed").exists()
    assert "the fanfold authors" in metadata.distribution("fanfold").read_text("licenses/LICENSE")
    assert shutil.which("node") is None


def try_the_command():
    assert command("--version") == f"fanfold {metadata.version('fanfold')}\n"
    command("init", "flows")
    assert json.loads(command("run", "flows/flow.yaml")) == RESULT


def try_the_server():
    with subprocess.Popen(["fanfold", "serve", "flows", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            said = server.stderr.readline()
            link = re.search(r"open (http://\S+/)#token=(\S+)", said)
            assert link, said

            def get(path):
                request = urllib.request.Request(link[1] + path, headers={"Authorization": f"Bearer {link[2]}"})
                with urllib.request.urlopen(request, timeout=60) as response:
                    return response.read().decode()

            assets = re.findall(r'"[./]*(assets/[^"]+)"', get(""))
            assert {".js", ".css"} <= {Path(asset).suffix for asset in assets}, assets
            assert all(get(asset) for asset in assets)
            assert json.loads(get("api/examples"))["examples"]
            assert [flow["name"] for flow in json.loads(get("api/workflows"))["workflows"]] == ["flow"]
        finally:
            server.terminate()


def try_the_python_api():
    assert fanfold.run(fanfold.load("flows/flow.yaml"), {}).output == RESULT
    assert fanfold.map(str.title, ["fan out", "fold back"], run_in="process") == ["Fan Out", "Fold Back"]


if __name__ == "__main__":
    try_the_package()
    try_the_command()
    try_the_server()
    try_the_python_api()
