"""What each caller may do. A route that has no rule here is refused to everybody.

A route with `{name}` in its path is only for keys that have that index. Routes that list things, and those of
pipelines, runs and jobs, also leave out what is not the caller's.
"""

from typing import Literal

from starlette.responses import Response
from starlette.types import Scope

from likewise.errors import Forbidden
from likewise.http.auth import CALLER, Caller
from likewise.http.problem import problem
from likewise.options import IndexDefinition
from likewise.pipelines.steps import Pipeline
from likewise.pipelines.storage import PipelineStore, no_such_pipeline
from likewise.runs.store import Run, no_such_run

Rule = Literal["open", "token", "read", "write", "admin", "operator"]
"""`open` holds no data, `token` checks its index's token itself, and `operator` is an admin of all indexes."""

DOCS_ASSETS, CONSOLE_ASSETS = "/docs/assets", "/console"
_INDEX, _PIPELINE, _RUN = "/v1/indexes/{name}", "/v1/pipelines/{pipeline}", "/v1/runs/{run}"
_RECONCILE = [f"{_INDEX}/reconcile{path}" for path in ("", "/suggest/{kind}", "/properties", "/preview")]

_ROUTES: dict[Rule, list[str]] = {
    # A browser cannot send a key for a page, so the console and the API's pages are among these.
    "open": [
        "GET /healthz",
        "GET /readyz",
        "GET /",
        f"GET {CONSOLE_ASSETS}/{{file}}",
        "GET /docs",
        "GET /docs/oauth2-redirect",
        f"GET {DOCS_ASSETS}",
        "GET /openapi.json",
        *(f"OPTIONS {path}" for path in _RECONCILE),
    ],
    "token": [f"POST {_RECONCILE[0]}", *(f"GET {path}" for path in _RECONCILE)],
    "read": [
        "GET /v1/access",
        "GET /metrics",
        "GET /v1/indexes",
        f"GET {_INDEX}",
        f"POST {_INDEX}/fuzzy-lookup",
        f"POST {_INDEX}/lookup",
        f"GET {_INDEX}/rows/{{key}}",
        f"GET {_INDEX}/decisions",
        f"GET {_INDEX}/reviews",
        *(f"GET {_INDEX}/{path}" for path in ("entities", "entities/{entity}", "crosswalk", "events")),
        "POST /v1/match",
        "POST /v1/group",
        "POST /v1/compare",
        "POST /v1/preview",
        "GET /v1/pipelines",
        f"GET {_PIPELINE}",
        f"POST {_PIPELINE}/run",
        f"POST {_INDEX}/runs",
        "POST /v1/group/runs",
        "GET /v1/runs",
        *(f"GET {_RUN}{path}" for path in ("", "/rows", "/reviews", "/groups")),
        f"PATCH {_RUN}",
        f"DELETE {_RUN}",
        f"POST {_RUN}/decisions",
        f"DELETE {_RUN}/decisions/{{id}}",
        "GET /v1/jobs",
        "GET /v1/jobs/{job}",
        "GET /v1/jobs/{job}/result",
        "DELETE /v1/jobs/{job}",
    ],
    "write": [
        f"PUT {_INDEX}/rows",
        f"POST {_INDEX}/rows",
        f"DELETE {_INDEX}/rows/{{key}}",
        f"POST {_INDEX}/refresh",
        f"POST {_INDEX}/resolve",
        f"GET {_INDEX}/export",
        f"POST {_INDEX}/decisions",
        f"DELETE {_INDEX}/decisions/{{id}}",
        f"POST {_INDEX}/reviews/next",
        f"DELETE {_INDEX}/reviews",
        f"DELETE {_INDEX}/reviews/{{id}}",
    ],
    "admin": [f"POST {_INDEX}", f"PUT {_INDEX}", f"DELETE {_INDEX}", f"PUT {_PIPELINE}", f"DELETE {_PIPELINE}"],
    "operator": [
        "GET /v1/connections",
        "GET /v1/connections/{connection}/tables",
        "GET /v1/connections/{connection}/tables/{table}",
    ],
}
RULES = {route: rule for rule, routes in _ROUTES.items() for route in routes}
_GRANTED = {"read": {"read"}, "write": {"read", "write"}, "admin": {"read", "write", "admin", "operator"}}


def refusal(rule: Rule | None, scope: Scope) -> Response | None:
    """It comes before the body is read, and is the same whether or not what the path names exists."""
    who: Caller | None = scope[CALLER]
    if who is not None and rule in _GRANTED[who.role]:
        if who.indexes is None:
            return None
        if rule == "operator":
            return problem(403, "This key is limited to some indexes. Use an admin key that has no `indexes`.")
        name = scope["path_params"].get("name")
        if name is None or name in who.indexes:
            return None
        return problem(403, "This key is limited to other indexes. GET /v1/access lists them.")
    if rule == "open" or rule == "token":
        return None
    if who is None:
        sent = any(name == b"authorization" and value.partition(b" ")[2] for name, value in scope["headers"])
        cause = "The API key is not right." if sent else "This service needs an API key."
        return problem(401, f"{cause} Send it as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})
    if rule is None:
        return problem(403, "This call has no access rule, so nobody may make it.")
    needed = "admin" if rule == "operator" else rule
    return problem(403, f"This key has the role `{who.role}`. Use one with the role `{needed}`.")


def check_definition(who: Caller, new: IndexDefinition, old: IndexDefinition | None) -> None:
    """Otherwise an admin of one index could fill it from any table, or with any column."""
    if who.is_operator or new.source is None:
        return
    if old is None or old.source != new.source or not {*_with_key(new, old).named} <= {*old.named}:
        raise Forbidden(
            "This key is limited to some indexes, so it cannot set or change a `source`, or read further columns "
            "from one. Use an admin key that has no `indexes`."
        )


def _with_key(new: IndexDefinition, old: IndexDefinition) -> IndexDefinition:
    return new.model_copy(update={"key": new.key or old.key})


def sees_pipeline(who: Caller, pipeline: Pipeline) -> bool:
    return who.indexes is None if pipeline.names_a_connection else who.sees(*pipeline.indexes)


def named_pipeline(who: Caller, name: str, store: PipelineStore) -> Pipeline:
    """To a key that may not see it, it is as if it did not exist."""
    if sees_pipeline(who, pipeline := store.get(name)):
        return pipeline
    raise no_such_pipeline(name)


def check_run(who: Caller, pipeline: Pipeline, dry_run: bool) -> None:
    if pipeline.writes and not dry_run and who.role == "read":
        raise Forbidden("This pipeline writes, and this key has the role `read`. Use a `write` key, or `dry_run`.")
    if pipeline.queues and not dry_run:
        check_queueing(who)


def check_queueing(who: Caller) -> None:
    if who.role == "read":
        raise Forbidden("This key has the role `read`, so it cannot `queue` reviews. Use one with the role `write`.")


def check_pipeline_change(who: Caller, pipeline: Pipeline) -> None:
    """One that names no index is everybody's, and whoever changed it could divert others' rows to their own index."""
    if not who.is_operator and not (pipeline.indexes and sees_pipeline(who, pipeline)):
        raise Forbidden(
            "This key is limited to some indexes. It can only make, replace or delete a pipeline that names at least "
            "one of them, no other and no connection, and that only such pipelines attach. "
            "Choose another name or other steps, or use an admin key that has no `indexes`."
        )


def sees_run(who: Caller, run: Run) -> bool:
    """Its id cannot be guessed, and is listed only to its owner, so whoever has it was given the link."""
    return run.name is None or who.sees(run.name)


def named_run(who: Caller, run: Run) -> Run:
    if sees_run(who, run):
        return run
    raise no_such_run()


def owns_run(who: Caller, run: Run) -> bool:
    return run.owner == who.id or who.is_operator


def check_run_change(who: Caller, run: Run, deleting: bool = False) -> None:
    if deleting and not owns_run(who, run):
        raise Forbidden("Another key has stored this run. Use that one, or an admin key that has no `indexes`.")
    if who.role == "read" and not owns_run(who, run):
        raise Forbidden("Another key has stored this run, and this one has the role `read`. Use a `write` key.")
