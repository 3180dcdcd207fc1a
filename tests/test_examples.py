"""Runs every workflow example as its reader would, from a copy, and checks what it answers."""

import ast
import csv
import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from datetime import date
from decimal import Decimal
from pathlib import Path
from unittest.mock import ANY

import pytest
from pyarrow import parquet
from python_calamine import CalamineWorkbook
from support.command_line import PATIENCE_SECONDS

EXAMPLES = Path(__file__).parent.parent / "examples"
NAMES = sorted(path.parent.name for path in EXAMPLES.glob("*/flow.yaml"))


@pytest.fixture
def run(folder):
    shutil.copytree(EXAMPLES, folder.path / "examples")

    def run(name, **inputs):
        settings = [f"--set={key}={as_typed(value)}" for key, value in inputs.items()]
        finished = folder.fanfold("run", f"examples/{name}/flow.yaml", *settings)
        assert finished.code == 0, finished.err
        return finished.json

    return run


def as_typed(value):
    return value if isinstance(value, str) else json.dumps(value)


def test_every_example_has_a_test_and_a_row_in_the_table():
    table = (EXAMPLES / "README.md").read_text()
    assert [name for name in NAMES if f"test_{name}" not in globals()] == []
    assert [name for name in NAMES if f"]({name}/flow.yaml)" not in table] == []


def test_check_has_nothing_to_say(folder):
    flows = sorted(EXAMPLES.glob("*/*.yaml"))
    finished = folder.fanfold("check", *flows)
    assert finished.code == 0
    assert (finished.out + finished.err).splitlines() == [f"{flow}: ok" for flow in flows]


def test_place_order(run, folder):
    flow = "examples/place_order/flow.yaml"
    assert folder.fanfold("run", flow, "--park").code == 4
    shipped = folder.fanfold("signal", "last", "approve", "--data", '{"by": "sales"}')
    assert shipped.json == "shipped the stock for A1, approved by sales"
    refused = folder.fanfold("run", flow, "--set", "cents=999999")
    assert (refused.code, "released the stock" in refused.err, "refunded the payment" in refused.err) == (1, True, True)


def test_convert_tables(run, folder):
    assert run("convert_tables") == {"path": "out/orders.xlsx", "count": 3, "sha256": ANY}
    book = CalamineWorkbook.from_path(folder.path / "out/orders.xlsx")
    rows = book.get_sheet_by_name("Orders", load_merged_cells=False).to_python()
    assert rows[:2] == [["order", "day", "phone", "total"], ["007", date(2025, 3, 1), "+44 20 7946 0000", 19.9]]
    assert run("convert_tables", source="out/orders.xlsx", target="out/orders.parquet")["count"] == 3
    assert parquet.read_table(folder.path / "out/orders.parquet")["total"][2].as_py() == Decimal("-5.00")
    assert run("convert_tables", source="out/orders.parquet", target="out/orders.csv.gz")["count"] == 3
    assert run("convert_tables", source="out/orders.csv.gz", target="out/orders.csv")["count"] == 3
    assert folder.lines("out/orders.csv")[1] == "007,2025-03-01,+44 20 7946 0000,19.90"


def test_stdlib_report(run):
    root = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
    files, functions, imports, classes, notes = Counter(), [], Counter(), 0, 0
    for path in sorted(root.rglob("*.py")):
        name = path.relative_to(root)
        if left_out.intersection(name.parts):
            continue
        with path.open(encoding="latin-1") as file:
            lines = list(file)
        files[str(name)] = len(lines)
        notes += sum(is_note(line) for line in lines if "#" in line)
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        classes += sum(type(node) is ast.ClassDef for node in nodes)
        defined = [node for node in nodes if type(node) in (ast.FunctionDef, ast.AsyncFunctionDef)]
        functions += [(f"{name}:{node.name}", len(lines[node.lineno - 1 : node.end_lineno])) for node in defined]
        modules = [alias.name for node in nodes if type(node) is ast.Import for alias in node.names]
        modules += [node.module for node in nodes if type(node) is ast.ImportFrom and not node.level]
        imports.update(sorted({module.split(".")[0] for module in modules}))

    assert len(files) > 400
    assert run("stdlib_report") == {
        "files": len(files),
        "lines": files.total(),
        "functions": len(functions),
        "classes": classes,
        "todo_notes": notes,
        "largest_files": dict(files.most_common(3)),
        "longest_functions": dict(sorted(functions, key=lambda pair: pair[1], reverse=True)[:3]),
        "most_imported": dict(imports.most_common(5)),
    }


def is_note(line):
    words = "".join(letter if letter.isalnum() or letter == "_" else " " for letter in line.partition("#")[2]).split()
    return not {"TODO", "FIXME", "XXX"}.isdisjoint(words)


def run_with_server(folder, name, *arguments):
    command = [sys.executable, EXAMPLES / name / "run.py", "--json", *arguments]
    finished = subprocess.run(command, cwd=folder.path, env=folder.env, capture_output=True, timeout=PATIENCE_SECONDS)
    return finished.returncode, json.loads(finished.stdout)


def test_paged_orders(folder):
    code, outcome = run_with_server(folder, "paged_orders")
    assert (code, outcome["output"]) == (0, {"orders": 95, "cents": 250 * sum(range(1, 96))})


def test_crawl_site(folder):
    code, outcome = run_with_server(folder, "crawl_site")
    pages = ["/", "/blog", "/blog/first", "/help", "/shop", "/shop/cart"]
    assert (code, outcome["output"]) == (0, {"pages": pages, "broken": ["/blog/draft"]})


def test_enrich_ips(folder):
    code, outcome = run_with_server(folder, "enrich_ips")
    assert code == 0
    assert outcome["output"] == {
        "block": ["192.0.2.44", "203.0.113.5"],
        "allow": ["192.0.2.10", "198.51.100.7"],
        "unknown": ["203.0.113.99"],
    }

    code, outcome = run_with_server(folder, "enrich_ips", "--set", 'ips=["192.0.2.10", "203.0.113.99"]')
    assert (code, outcome["error"]["type"], outcome["error"]["address"]) == (1, "HttpError", "each[1]/lookup")


def test_enrich_csv(folder):
    command = [sys.executable, EXAMPLES / "enrich_csv" / "run.py", "--rows", "430", "--folder", folder.path]
    finished = subprocess.run(command, env=folder.env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout) == {"enriched": 427, "failed": 3}

    failed = [json.loads(line) for line in (folder.path / "failed.jsonl").read_text().splitlines()]
    lost = {row["item"]["id"]: row["node"] for row in failed}
    assert lost == {"000211": "place", "000398": "company", "000422": "place"}

    customers, enriched = (
        list(csv.DictReader((folder.path / name).read_text().splitlines()))
        for name in ("customers.csv", "enriched.csv")
    )
    assert enriched == [
        {
            **row,
            "region": ["north", "east", "south", "west"][int(row["postcode"]) % 4],
            "company": row["vat_number"] and f"Company {int(row['id']) // 2}",
        }
        for row in customers
        if row["id"] not in lost
    ]

    # There are more businesses than their API takes in a second, so it is the pool that keeps to the limit.
    busiest, answers = re.search(r"companies: (\d+) .* answers: (.*)", finished.stderr).groups()
    assert int(busiest) <= 110
    assert ast.literal_eval(answers) == {200: 213, 404: 1, 503: 2}


def test_find_duplicates(run, folder):
    for name, text in {"b.txt": "same", "old/a.txt": "same", "c.txt": "other", "d.log": "same"}.items():
        folder.write(f"notes/{name}", text)
    assert run("find_duplicates", pattern="notes/**/*.txt") == {
        "files": 3,
        "copies": [["notes/b.txt", "notes/old/a.txt"]],
    }
    assert run("find_duplicates") == {"files": len(list(EXAMPLES.glob("*/*.yaml"))), "copies": []}


def test_check_tools(run, folder):
    for name, script in {"compiler": "echo compiler 4.2; echo more", "linker": "echo no licence >&2; exit 3"}.items():
        folder.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    folder.env["PATH"] = str(folder.path / "bin")

    compiler = {"tool": "compiler", "usable": True, "version": "compiler 4.2"}
    assert run("check_tools", tools=["compiler"]) == {"ready": True, "tools": [compiler]}

    report = run("check_tools", tools=["linker", "compiler", "absent"])
    assert report["ready"] is False
    assert [tool["usable"] for tool in report["tools"]] == [False, True, False]
    assert "no licence" in report["tools"][0]["reason"]

    assert [tool["tool"] for tool in run("check_tools")["tools"]] == ["python3", "make", "git"]


def test_price_order(run):
    assert run("price_order") == {"goods": 7900, "shipping": 850, "discount": 0, "total": 8750}
    assert run("price_order", coupon="WELCOME10") == {"goods": 7900, "shipping": 850, "discount": 790, "total": 7960}


def test_audit_server(run):
    assert run("audit_server") == {
        "passed": {"tls": False, "network": False, "accounts": True},
        "findings": ["TLS 1.0 is obsolete", "port 5432 is open to the network"],
    }


def test_screen_signup(run):
    assert run("screen_signup") == {"decision": "accept", "risks": {"email": 40, "network": 0, "speed": 0}}
    assert run("screen_signup", ip="203.0.113.5")["decision"] == "reject"
    assert run("screen_signup", ip="unknown") == {
        "decision": "review",
        "risks": {"email": 40, "network": None, "speed": 0},
    }


@pytest.mark.parametrize(
    ("inputs", "channels", "interrupted"),
    [
        ({}, ["mail", "log"], 1),
        ({"severity": "critical"}, ["page", "mail", "log"], 2),
        ({"severity": "info"}, ["log"], 0),
    ],
)
def test_route_alert(run, inputs, channels, interrupted):
    outbox = run("route_alert", **inputs)
    assert (list(outbox["messages"]), outbox["interrupted"]) == (channels, interrupted)
    assert outbox["messages"]["log"]["text"] == f"{inputs.get('severity', 'warning')} on checkout"


def test_resolve_dependencies(run):
    assert run("resolve_dependencies") == {
        "install": ["storefront", "orm", "web", "driver", "logging", "templates", "markup"],
        "levels": [["orm", "web"], ["driver", "logging", "templates"], ["markup"]],
    }


def test_hedged_read(run):
    assert run("hedged_read") == {"cents": 4500, "from": "backup"}
    assert run("hedged_read", sku="mug", primary_seconds=0, hedge_after="1h") == {"cents": 850, "from": "primary"}


def test_quorum_write(run):
    def decided(**inputs):
        result = run("quorum_write", **inputs)
        return result["decision"], [copy["replica"] for copy in result["copies"]]

    assert decided() == ("commit", ["eu", "asia"])
    assert decided(down=["eu", "us"], patience="1h") == ("too few copies", ["asia"])
    assert run("quorum_write", down=[], stalled=["eu", "us", "asia"], patience="10ms") == {
        "decision": "reconcile later",
        "silent": 3,
    }
