"""Random values come through a run as they do through a plain loop. The runs are in a script, which has classes too."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
    import dataclasses, os, random, signal, sys
    from pathlib import Path
    import fanfold
    from fanfold import Flow, gather, join
    from random_values import LEAVES, described, note_validation, random_value

    @dataclasses.dataclass
    class InScript:
        held: object

        def __post_init__(self):
            note_validation()

    def local_class():
        @dataclasses.dataclass(frozen=True)
        class Local:
            held: object

        return Local

    def same(value):
        return value

    def wrap(value):
        with open("calls", "a") as file:
            file.write(".")
        return [value, {"again": value}]

    def die_once(value):
        if not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    def body(value):
        state = gather(Flow.of(0), value.then(wrap))
        looped = state.loop(lambda pair: pair.then(lambda p: (p[0] + 1, p[1])), while_=lambda p: p[0] < 2)
        return join(lambda a, b, c: {"a": a, "b": b, "c": c}, value, looped, value.then(same))

    def check(results, function):
        assert len(results) == len(values)
        for result, value in zip(results, values):
            assert described(result) == described(function(value)), (result, value)

    def plain_body(value):
        return {"a": value, "b": (2, [value, {"again": value}]), "c": value}

    way, dice, holders = sys.argv[1], random.Random(int(sys.argv[2])), [InScript, local_class()]
    values = LEAVES + [random_value(dice, holders) for _ in range(60)]
    validations = Path("validations").read_text()
    if way in ("thread", "process"):
        check(fanfold.map(lambda value: (value, [value]), iter(values), run_in=way), lambda value: (value, [value]))
        check(fanfold.run(Flow.input().each(body), values, run_in=way).output, plain_body)
    elif way == "flow":
        flow = Flow.of(values).each(body).then(die_once).map(same)
        check(fanfold.run(flow, run_id="r").output, plain_body)
        assert len(Path("calls").read_text()) == len(values)
    else:
        def wrap_or_die(pair):
            return wrap(die_once(pair[1]) if pair[0] == 70 else pair[1])

        results = fanfold.map(wrap_or_die, list(enumerate(values)), run_id="r", concurrency=1)
        assert len(Path("calls").read_text()) == len(values)
        check(results, wrap)
    assert Path("validations").read_text() == validations, "a validator ran again"
"""


@pytest.fixture
def run_script(folder):
    shutil.copy(Path(__file__).with_name("random_values.py"), folder.path)
    folder.write("main.py", SCRIPT)
    environment = folder.env | {"VALIDATIONS": str(folder.path / "validations")}

    def run(*arguments):
        command = [sys.executable, "main.py", *map(str, arguments)]
        return subprocess.run(command, cwd=folder.path, env=environment, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize(("way", "seed"), [("thread", 1), ("process", 2)])
def test_through_a_map_and_a_flow(run_script, way, seed):
    done = run_script(way, seed)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("way", "seed"), [("flow", 3), ("map", 4)])
def test_through_a_kill_and_a_new_process(run_script, way, seed):
    killed = run_script(way, seed)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    done = run_script(way, seed)
    assert done.returncode == 0, done.stderr
