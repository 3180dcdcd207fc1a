"""A credential is fetched when it is needed, again when it has expired, and is no part of any record."""

import asyncio
from pathlib import Path

import pytest
from support.flows import chain, mapped, outcome, python, run_timed
from support.http_server import Reply, serve
from support.stored_text import text_in_store
from support.virtual import run_virtually

import fanfold


class Unauthorized(Exception):
    status_code = 401


class Service:
    """Its tokens last for ten seconds, and a call takes one."""

    def __init__(self):
        self.expiries, self.served, self.forbidden = {}, [], ()

    async def log_in(self):
        await asyncio.sleep(0.5)
        token = f"token-number-{len(self.expiries)}"
        self.expiries[token] = asyncio.get_running_loop().time() + 10
        return {"access_token": token}

    async def call(self, item, token):
        if item in self.forbidden or asyncio.get_running_loop().time() > self.expiries[token]:
            raise Unauthorized(f"{token} will not do")
        await asyncio.sleep(1)
        self.served.append(item)
        return item

    def flow(self, login=None, each=None, **top_level):
        step = python(self.call, args={"item": "{{ $item }}", "token": "{{ $credential.crm.access_token }}"})
        step |= {"pool": "api"} if "pools" in top_level else {}
        credentials = {"crm": python(self.log_in) | (login or {})}
        return mapped(step, each, {"tolerate": "all"}, credentials=credentials, **top_level)


@pytest.mark.parametrize(("concurrency", "logins"), [(1, 20), (8, 3), (200, 1)])
def test_an_expired_token_is_fetched_once_for_all_and_uses_up_no_retries(concurrency, logins):
    service = Service()
    run, _ = run_timed(service.flow(concurrency=concurrency), list(range(200)), "runs.db")
    assert (run.output, sorted(service.served)) == (list(range(200)), run.output)
    assert logins - 1 <= len(service.expiries) <= logins
    assert {len(step.attempts) for step in run.steps.values()} == {1}
    assert "token-number" not in text_in_store(Path("runs.db"))


def test_it_is_not_fetched_for_nothing_and_is_exempt_from_concurrency_and_budgets():
    service = Service()
    flow = service.flow({"pool": "api"}, pools={"api": {"concurrency": 1, "budget": 3}})
    assert (run_timed(flow, [])[0].output, service.expiries) == ([], {})
    assert run_timed(flow, [1, 2, 3])[0].output == [1, 2, 3]


def test_a_401_with_a_fresh_one_is_a_failure_and_does_not_log_in_for_every_item():
    service = Service()
    service.forbidden = range(100)
    run, _ = run_timed(service.flow(concurrency=4), list(range(100)))
    (cause,) = run.progress.causes
    assert (cause.count, cause.message, len(service.expiries)) == (100, "*** will not do", 2)


def test_a_forbidden_item_costs_the_others_nothing():
    service = Service()
    service.forbidden = (0, 30)
    run, _ = run_timed(service.flow(concurrency=2), list(range(60)))
    assert run.output == [item for item in range(60) if item not in service.forbidden]


def test_a_retry_reuses_the_steps_and_not_the_token():
    service = Service()
    service.forbidden = (2,)

    async def scenario():
        async with fanfold.Engine("runs.db") as engine:
            run = await engine.run(service.flow(), [1, 2, 3])
            service.forbidden = ()
            await asyncio.sleep(60)
            return await engine.retry(run, flow=service.flow())

    assert run_virtually(scenario())[0].output == [1, 2, 3]
    assert (sorted(service.served[:2]), service.served[2:]) == ([1, 3], [2])


@pytest.mark.parametrize(("error", "logins"), [(fanfold.Fatal("wrong key"), 1), (OSError("down"), 9)])
def test_a_login_that_fails_fails_the_steps_and_a_refused_one_is_not_tried_again(error, logins):
    attempts = []

    async def log_in():
        attempts.append(None)
        raise error

    run, _ = run_timed(Service().flow({"call": log_in, "retries": 2}, {"concurrency": 1}), [1, 2, 3])
    (cause,) = run.progress.causes
    assert (cause.count, cause.message) == (3, f"the credential 'crm' could not be fetched: {error}")
    assert len(attempts) == logins


def test_a_login_that_times_out_is_retried():
    service, waits = Service(), [100, 0]

    async def log_in():
        await asyncio.sleep(waits.pop(0))
        return await service.log_in()

    assert run_timed(service.flow({"call": log_in, "timeout": 2, "retries": 1}), [1])[0].output == [1]


def test_over_http_each_login_has_a_key_of_its_own(monkeypatch):
    monkeypatch.setenv("CRM_KEY", "the-long-lived-key")
    uses = {}

    def answer(request):
        if request.path == "/token":
            uses[token := f"bearer-token-{request.headers['Idempotency-Key']}"] = 0
            return Reply({"access_token": token})
        uses[token := request.headers["Authorization"].split()[1]] += 1
        return Reply({"firm": request.path, "echo": token}, 401 if uses[token] > 3 else 200)

    with serve(answer) as server:
        login = {"type": "http", "url": f"{server.url}/token", "json": {"key": "{{ $secret.CRM_KEY }}"}}
        headers = {"Authorization": "Bearer {{ $credential.crm.access_token }}"}
        look = {"type": "http", "url": server.url + "/{{ $item }}", "headers": headers}
        run = fanfold.run(mapped(look, credentials={"crm": login}, concurrency=1), list(range(7)))
    assert (run.output, len(uses)) == ([{"firm": f"/{item}", "echo": "***"} for item in range(7)], 3)


def test_each_call_of_a_sub_workflow_gets_the_credential_of_its_own_input(folder):
    folder.write("steps.py", "def log_in(tenant): return f'token-of-{tenant}'\ndef use(token): return token[9:]")
    folder.write(
        "tenant.yaml",
        """
        credentials: {crm: {type: python, call: "steps:log_in", args: {tenant: "{{ $var.name }}"}}}
        nodes: {use: {type: python, call: "steps:use", args: {token: "{{ $credential.crm }}"}}}
        """,
    )
    flow = mapped({"type": "workflow", "file": "tenant.yaml"})
    assert run_timed(flow, [{"name": "a"}, {"name": "b"}, {"name": "a"}])[0].output == ["a", "b", "a"]


def look_up(item):
    token = fanfold.current_step().credentials["crm"]
    if token == "stale-token-0":
        raise Unauthorized
    return [item, token]


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_in_python_a_step_finds_it_in_current_step(run_in):
    tokens = ["stale-token-0", "fresh-token-1"]
    results = fanfold.map(look_up, [1, 2], credentials={"crm": lambda: tokens.pop(0)}, run_in=run_in)
    assert results == [[1, "***"], [2, "***"]]


def test_a_stop_from_a_login_stops_the_run():
    def log_in():
        raise fanfold.Stop("the account is closed")

    run, _ = run_virtually(outcome(fanfold.arun(Service().flow({"call": log_in}), [1], store="none")))
    assert (run.status, run.error.address, run.steps) == ("cancelled", "credentials/crm", {})


def test_a_wait_for_a_pool_that_outlasts_the_token_fails_nothing():
    assert run_timed(Service().flow(pools={"api": {"rate": "1/m"}}), [1, 2, 3])[0].output == [1, 2, 3]


class Client:
    def __init__(self):
        self.address, self.token = "http://127.0.0.1/v1", "token-number-1"


def test_a_token_inside_an_object_is_masked():
    def echo(_):
        return list(vars(fanfold.current_step().credentials["crm"]).values())

    assert fanfold.map(echo, [1], credentials={"crm": Client}) == [["http://127.0.0.1/v1", "***"]]


def test_the_password_of_a_url_in_the_environment_is_not_stored(monkeypatch):
    async def scenario():
        async with fanfold.Engine("runs.db") as engine:
            run = await engine.run(
                chain(ask={"type": "wait"}, size={"type": "transform", "value": "{{ $env.DSN.length }}"})
            )
            monkeypatch.delenv("DSN")
            with pytest.raises(fanfold.Conflict, match="set it to that again"):
                await engine.resume(run)
            monkeypatch.setenv("DSN", url)
            return await engine.signal(run, "ask")

    monkeypatch.setenv("DSN", url := "db://me:open-sesame@127.0.0.1/shop")
    assert run_virtually(scenario())[0].output == len(url)
    assert "open-sesame" not in text_in_store(Path("runs.db"))


def test_a_credential_cannot_be_cached():
    with pytest.raises(fanfold.WorkflowError, match="never stored"):
        chain({"credentials": {"crm": python(dict, cache="1h")}}, go={"type": "start"})
