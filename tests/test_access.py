"""Roles and scopes."""

import asyncio
import json
import re
import sqlite3
from contextlib import closing

import httpx
import pytest
from servers import ASYNC, CSV, finished, likewise, refusal, serve

from likewise.http.access import RULES
from likewise.http.application import ENDPOINTS, UNDESCRIBED, documentation
from likewise.http.dispatch import Resource
from likewise.http.endpoint import Endpoint
from likewise.http.middleware import Middleware

ROLES = ("read", "write", "admin")
ROWS = [{"id": 1, "name": "Ada Byron"}, {"id": 2, "name": "Grace Hopper"}]
ASKED = {"rows": [{"name": "Ada Byron"}]}
SOURCE = {"connection": "shop", "table": "staff", "sync": "manual"}


def key(name, **more):
    return {"headers": {"Authorization": f"Bearer key-{name}", **more}}


def steps(*indexes, insert=None):
    lookups = [{"lookup": {"index": index}} for index in indexes]
    return {"steps": lookups + ([{"insert": {"index": insert}}] if insert else [])}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """For each role there is a key for all indexes, and one such as `own-read` for those that start with `own`."""
    folder = tmp_path_factory.mktemp("keyed")
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.executescript("""
            CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, salary TEXT);
            CREATE TABLE hidden (id INTEGER PRIMARY KEY, name TEXT);
            INSERT INTO staff VALUES (1, 'Ada Byron', '1');
        """)
    own = json.dumps(["own", "own-new", "own-staff"])
    settings = ['connections.shop.url = "sqlite:///shop.db"']
    for role in ROLES:
        settings += ["[[api_keys]]", f'key = "key-{role}"', f'role = "{role}"']
        settings += ["[[api_keys]]", f'key = "key-own-{role}"', f'role = "{role}"', f"indexes = {own}"]
    (folder / "likewise.toml").write_text("\n".join(settings))
    with serve(folder, "--config", folder / "likewise.toml", LIKEWISE_API_KEY="key-first") as server:
        server.headers["Authorization"] = "Bearer key-first"
        for name in ("own", "hidden"):
            server.load(name, ROWS, columns=["name"], reconcile_token=f"token-of-{name}")
        server.call("PUT", "/v1/indexes/own-staff", {"columns": ["name"], "source": SOURCE})
        pipelines = {"own": steps("own", insert="own"), "hidden": steps("hidden"), "both": steps("own", "hidden")}
        for name, pipeline in (pipelines | {"plain": {"steps": [{"dedupe": {"on": ["name"]}}]}}).items():
            server.call("PUT", f"/v1/pipelines/{name}", pipeline)
        yield server


def test_every_route_has_a_rule():
    routes = {endpoint.route for endpoint in (*ENDPOINTS, *UNDESCRIBED)}
    for route in documentation().routes:
        routes |= {f"{method} {route.path}" for method in getattr(route, "methods", {"GET"}) - {"HEAD"}}
    assert routes == set(RULES), "Each route needs a line in app/likewise/http/access.py, and each line a route."


def test_a_route_without_a_rule_is_refused_even_to_an_admin():
    resource = Resource(None, {"GET": Endpoint("GET", "/new", None)})
    client = httpx.AsyncClient(transport=httpx.ASGITransport(Middleware(resource, ())))
    assert "no access rule" in refusal(asyncio.run(client.get("http://localhost/new")), 403)


def least_role(method, path):
    """What the manual says, in other terms than the table of rules."""
    if "/connections" in path or (method != "GET" and path.endswith(("{name}", "{pipeline}"))):
        return "admin"
    if "/runs" in path:
        return "read"
    changes = method != "GET" and re.search("/(rows|decisions|reviews|refresh|resolve)", path)
    return "write" if changes or path.endswith("/export") else "read"


def test_every_call_needs_its_role_and_its_index(keyed):
    for endpoint in (each for each in ENDPOINTS if each.path not in ("/healthz", "/readyz")):
        method, path = endpoint.route.split()
        allowed = ROLES[ROLES.index(least_role(method, path)) :]
        absent = re.sub("{.*?}", "own-new", path)
        for role in ROLES:
            for name, barred in ((role, False), (f"own-{role}", "/connections" in path)):
                status = keyed.request(method, absent, **key(name)).status_code
                assert status != 401 and (status == 403) == (barred or role not in allowed), (endpoint.route, name)
            if "{name}" in path:
                there, not_there = (
                    refusal(keyed.request(method, re.sub("{.*?}", name, path), **key(f"own-{role}")), 403)
                    for name in ("hidden", "nothing")
                )
                assert there == not_there
        for wrong in ("", "Bearer", "Bearer key-rea", "Bearer key-reads", "Basic key-admin", "key-admin"):
            refusal(keyed.request(method, absent, headers={"Authorization": wrong}), 401)
    assert keyed.head("/v1/indexes/hidden", **key("own-read")).status_code == 403


def test_a_key_is_told_what_it_may_do(keyed):
    told = [keyed.call("GET", "/v1/access", **key(name)) for name in ("first", "own-read")]
    assert [(each["role"], each["indexes"]) for each in told] == [
        ("admin", None),
        ("read", ["own", "own-new", "own-staff"]),
    ]
    assert told[0]["caller"] != told[1]["caller"] and "key" not in told[0]["caller"]


def test_nothing_that_a_limited_key_can_list_names_another_index(keyed):
    for path in ("indexes/hidden/lookup", "pipelines/hidden/run", "pipelines/both/run", "indexes/own/lookup"):
        assert finished(keyed, keyed.post(f"/v1/{path}", json=ASKED, headers=ASYNC))["state"] == "done"
    for path in ("/v1/indexes", "/v1/pipelines", "/v1/jobs", "/metrics"):
        assert "hidden" in keyed.get(path, **key("admin")).text
        for role in ROLES:
            listing = keyed.get(path, **key(f"own-{role}"))
            assert listing.is_success and "hidden" not in listing.text and "both" not in listing.text
            assert '"own"' in listing.text or path == "/v1/jobs"
    assert "likewise_requests" not in keyed.get("/metrics", **key("own-admin")).text


def test_a_pipeline_with_another_index_is_as_if_it_did_not_exist(keyed):
    for method, path, more in (("GET", "", {}), ("DELETE", "", {}), ("POST", "/run", {}), ("POST", "/run", ASYNC)):
        details = {
            refusal(keyed.request(method, f"/v1/pipelines/{name}{path}", **key("own-admin", **more)), 404).replace(
                name, ""
            )
            for name in ("hidden", "both", "nothing")
        }
        assert len(details) == 1
    retry = key("own-admin", **{"Idempotency-Key": "1"})
    refusal(keyed.post("/v1/pipelines/both/run", json=ASKED, **retry), 404)
    retry["headers"] |= ASYNC
    for name in ("hidden", "nothing"):
        job = finished(keyed, keyed.post(f"/v1/pipelines/{name}/run", json=ASKED, **retry))
        assert f"no pipeline {name!r}" in job["error"]
        keyed.call("DELETE", f"/v1/jobs/{job['id']}")
    assert keyed.call("POST", "/v1/pipelines/plain/run", ASKED, **key("own-read"))["results"][0]["outcome"] == "new"


def test_a_run_that_inserts_needs_write_and_a_dry_one_does_not(keyed):
    run, new = "/v1/pipelines/own/run", {"rows": [{"name": "Omar Haddad"}]}
    assert "dry_run" in refusal(keyed.post(run, json=new, **key("own-read")), 403)
    refusal(keyed.post(run, content="name\nOmar Haddad\n", **key("read", **CSV)), 403)
    refusal(keyed.post(run, json=new, **key("read", **{"Idempotency-Key": "1"})), 403)
    assert "dry_run" in finished(keyed, keyed.post(run, json=new, **key("read", **ASYNC)))["error"]
    dry = keyed.call("POST", run, new | {"dry_run": True}, **key("own-read"))
    assert dry["results"][0]["outcome"] == "inserted" and keyed.call("GET", "/v1/indexes/own")["rows"] == 2
    keyed.call("POST", run, new, **key("own-write"))
    assert keyed.call("GET", "/v1/indexes/own")["rows"] == 3


def test_a_limited_admin_changes_only_pipelines_of_its_own_indexes(keyed):
    before, admin = keyed.call("GET", "/v1/pipelines"), key("own-admin")
    wider = (steps("hidden"), steps("nothing"), steps("own", "hidden"), steps("own", insert="hidden"))
    assert len({refusal(keyed.put("/v1/pipelines/new", json=each, **admin), 403) for each in wider}) == 1
    for name in ("hidden", "both", "plain"):
        refusal(keyed.put(f"/v1/pipelines/{name}", json=steps("own"), **admin), 403)
    refusal(keyed.delete("/v1/pipelines/plain", **admin), 403)
    for _ in range(2):
        keyed.call("PUT", "/v1/pipelines/new", steps("own"), **admin)
    keyed.call("DELETE", "/v1/pipelines/new", **admin)
    assert keyed.call("GET", "/v1/pipelines") == before


def test_a_limited_admin_reaches_no_further_table_or_column(keyed):
    admin, staff = key("own-admin"), {"columns": ["name"], "source": SOURCE}
    wider = [{"source": SOURCE | other} for other in ({"table": "hidden"}, {"connection": "x"}, {"sync": "triggers"})]
    wider += [{"include": ["salary"]}, {"columns": ["salary"]}, {"key": "salary"}, {"entity": "salary"}]
    details = {refusal(keyed.put("/v1/indexes/own-staff", json=staff | each, **admin), 403) for each in wider}
    assert details == {refusal(keyed.put("/v1/indexes/own-new", json=staff, **admin), 403)}
    job = finished(keyed, keyed.put("/v1/indexes/own-new", json=staff, **key("own-admin", **ASYNC)))
    assert job["error"] in details
    keyed.call("PUT", "/v1/indexes/own-staff", staff | {"columns": [{"name": "name", "weight": 2}]}, **admin)
    assert keyed.call("GET", "/v1/indexes/own-staff/rows/1", **admin) == ROWS[0]
    keyed.call("PUT", "/v1/indexes/own-new", {"columns": ["name"]}, **admin)
    keyed.call("DELETE", "/v1/indexes/own-new", **admin)


def test_only_admins_see_the_reconcile_token(keyed):
    calls = [
        ("GET", "", None),
        ("GET", "/own", None),
        ("POST", "/own/rows", {"rows": []}),
        ("POST", "/own/refresh", {}),
    ]
    for method, path, body in calls:
        for name in ("write", "own-write", "own-admin"):
            answer = json.dumps(keyed.call(method, f"/v1/indexes{path}", body, **key(name)))
            assert ("token-of-own" in answer) == (name == "own-admin")
    exported = keyed.get("/v1/indexes/own/export", **key("write"))
    assert b'"columns"' in exported.content and b"token-of" not in exported.content


def test_reconciliation_needs_the_token_whatever_the_key_and_names_no_index(keyed):
    details = {
        refusal(keyed.get(f"/v1/indexes/{name}/reconcile?token=token-of-own", **key(who)), 403)
        for name in ("hidden", "nothing")
        for who in ("own-admin", "unknown")
    }
    assert details == {refusal(keyed.get("/v1/indexes/own/reconcile", **key("admin")), 403)}


def test_a_job_is_for_its_own_key_and_admins_of_all_indexes(keyed):
    job = finished(keyed, keyed.post("/v1/indexes/own/lookup", json=ASKED, **key("own-read", **ASYNC)))["id"]
    for name in ("read", "write", "own-write", "own-admin"):
        for method, path in (("GET", ""), ("GET", "/result"), ("DELETE", "")):
            refusal(keyed.request(method, f"/v1/jobs/{job}{path}", **key(name)), 404)
        assert job not in keyed.get("/v1/jobs", **key(name)).text
    for name in ("own-read", "admin"):
        assert keyed.call("GET", f"/v1/jobs/{job}/result", **key(name))["results"][0]["key"] == 1


def test_a_retry_never_gets_the_answer_of_another_key(keyed):
    retry, body = {"Idempotency-Key": "same"}, {"rows": [{"name": "Noa Levi"}]}
    first, second = (
        keyed.call("POST", "/v1/indexes/hidden/rows", body, **key(who, **retry)) for who in ("admin", "write")
    )
    assert first["keys"] != second["keys"] and "reconcile_token" not in second["definition"]


def test_keys_from_a_variable_default_to_read(tmp_path):
    with serve(tmp_path, LIKEWISE_API_KEYS='[{"key": "key-a", "name": "forms"}]') as server:
        assert server.call("GET", "/v1/access", **key("a")) == {"caller": "forms", "role": "read", "indexes": None}
        refusal(server.get("/v1/access"), 401)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("canary", "as JSON"),
        ('["canary"]', "has a `key`"),
        ('[{"canary": "read"}]', "has a `key`"),
        ('[{"key": "canary", "index": "a"}]', "nothing else"),
        ('[{"key": "a", "role": "canary"}]', "api_keys.0.role"),
        ('[{"key": "canaryé"}]', "printable ASCII"),
        ('[{"key": " "}]', "not blank"),
        ('[{"key": "canary", "indexes": ["a*"]}]', "wildcards"),
        ('[{"key": "canary", "indexes": "a"}]', "valid list"),
        ('[{"key": "canary"}, {"key": "canary ", "role": "admin"}]', "twice"),
    ],
)
def test_a_wrong_key_setting_stops_the_start_and_is_not_shown(tmp_path, keys, cause):
    run = likewise("serve", "--port", 0, "--data-dir", tmp_path, env={"LIKEWISE_API_KEYS": keys})
    assert run.returncode == 1 and cause in run.stderr and "canary" not in run.stderr + run.stdout
