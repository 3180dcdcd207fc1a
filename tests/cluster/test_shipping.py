"""What goes to a cluster, and what a worker makes of it. Ray is never imported here."""

import logging
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import fanfold
from fanfold.base.pickling import Pickler
from fanfold.errors import InputError
from fanfold.steps.current import running_step
from fanfold.steps.log_records import current_levels
from fanfold.steps.processes import messages
from fanfold.steps.python.arguments import Passing
from fanfold.steps.ray.shipment import find_files

WORKER = """
import pathlib, pickle, sys
from fanfold.steps.ray.task import perform
call = pathlib.Path(sys.argv[1]).read_bytes()
reply = perform(pickle.dumps((call, sys.argv[2], ())), bytes(8) + pickle.dumps((20, (), ("run", "a", 1, None, "", ""))))
print(reply[:1].decode(), reply[2:].splitlines()[1].decode(), file=sys.stderr)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_only_python_files_go_unless_ship_names_more(tmp_path):
    kept_back = ["key.pem", "credentials.json", ".env", ".git/hook.py", "env/pyvenv.cfg", "env/x.py", "data/.token"]
    write(tmp_path, dict.fromkeys([*kept_back, "steps.py", "lib/a.py", "lib/local.py", "data/a/b.csv", "m.bin"], "x"))
    write(tmp_path, {"lib/.gitignore": "local.py", ".gitignore": "*.bin"})
    assert find_files(tmp_path, [], None).files == ["lib/a.py", "steps.py"]
    assert find_files(tmp_path, ["data", "*.bin"], None).files == ["data/a/b.csv", "lib/a.py", "m.bin", "steps.py"]
    assert "data/a/b.csv" in find_files(tmp_path, ["**/a"], None).files
    with pytest.raises(InputError, match=r"'date/\*', which matches nothing"):
        find_files(tmp_path, ["date/*"], None)


def test_links_are_followed_but_not_to_what_is_kept_back(tmp_path):
    write(tmp_path, {"flows/.env": "x", "common/lib.py": "1234", "python/pyvenv.cfg": "x", "python/x.py": "x"})
    write(tmp_path, {".ssh/key": "x"})
    links = {"config.py": ".env", "key.py": "../.ssh/key", "env": "../python", "up": "..", "lib": "../common"}
    for name, target in links.items():
        (tmp_path / "flows" / name).symlink_to(target)
    before = find_files(tmp_path / "flows", [], None)
    assert (before.files, before.size) == (["lib/lib.py"], 4)
    write(tmp_path, {"common/lib.py": "12345"})
    assert find_files(tmp_path / "flows", [], None).stamp != before.stamp


def test_the_store_stays_even_if_it_is_named(tmp_path):
    write(tmp_path, {"runs": "x", "runs-lock": "x", "runs-wal": "x", "runs.txt": "1234"})
    (tmp_path / "link").symlink_to("runs")
    assert find_files(tmp_path, ["*"], tmp_path / "runs").files == ["runs.txt"]


def test_ship_is_one_setting_in_files_and_in_python():
    flow = fanfold.Flow.input().then(abs, ship=["a/*"]).then(abs, ship=[Path("b"), "a/*"])
    assert yaml.safe_load(flow.to_yaml())["ship"] == ["a/*", "b"]
    with pytest.raises(fanfold.InputError, match="not inside the workflow's folder"):
        fanfold.map(abs, [1], ship=["../keys"], store="none")
    with pytest.raises(fanfold.WorkflowError, match="it is text, not a list"):
        fanfold.load({"ship": "data", "nodes": {"go": {"type": "start"}}})


def answer_of_a_worker_elsewhere(tmp_path, steps):
    home, copy, pickled = tmp_path / "home", tmp_path / "copy", tmp_path / "pickled"
    script = "import sys, steps, fanfold.steps.processes.pickling as p; sys.stdout.buffer.write(p.dumps(steps.step))"
    write(home, {"src/script.py": script, "src/steps.py": steps})
    pickled.write_bytes(subprocess.check_output([sys.executable, home / "src/script.py"]))
    shutil.move(home, copy)
    command = [sys.executable, "-c", WORKER, pickled, home]
    return subprocess.run(command, cwd=copy, capture_output=True, text=True, check=False).stderr.strip()


def test_a_module_beside_a_script_in_a_subfolder_is_found_in_the_copy(tmp_path):
    assert answer_of_a_worker_elsewhere(tmp_path, "def step(n): return n + 1") == "O 21"


def test_a_step_may_close_its_standard_output(tmp_path):
    assert answer_of_a_worker_elsewhere(tmp_path, "import sys\ndef step(n): sys.stdout.close(); return n") == "O 20"


def test_what_a_step_prints_and_logs_comes_back_with_its_reply(tmp_path, caplog):
    steps = "import logging\ndef step(n): print('x' * 99_999); logging.info('has %d', n); logging.debug('no'); print(n)"
    write(tmp_path, {"steps.py": steps})
    worker = """if True:
        import pickle, sys
        from fanfold.steps.ray.task import perform
        sys.stderr.buffer.write(perform(*pickle.load(sys.stdin.buffer)))
    """

    def stand_in_for_the_relay(n):
        definition = pickle.dumps(("steps:step", str(tmp_path), current_levels()))
        task = pickle.dumps((definition, messages.encode_call(0, Pickler(tmp_path), Passing(), n)))
        ran = subprocess.run([sys.executable, "-c", worker], input=task, cwd=tmp_path, capture_output=True, check=True)
        assert ran.stdout.endswith(b"x\n7\n")
        messages.decode_result(ran.stderr[:1], ran.stderr[2:], Pickler(tmp_path), Passing())
        return running_step.get().address

    caplog.set_level(logging.INFO)
    run = fanfold.run(fanfold.Flow.input().then(stand_in_for_the_relay), 7, store="none")
    log = run.steps[run.output].attempts[0]["log"]
    assert log.startswith("...xxx") and log.endswith("x\nINFO root: has 7\n7\n")
    assert [(each.message, each.address) for each in caplog.records if each.name == "root"] == [("has 7", run.output)]
