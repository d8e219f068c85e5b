import json
import re

from fastapi.openapi.models import OpenAPI
from servers import ASYNC, ROOT, finished, serve

from likewise.http.routes.indexes import ROW_EXAMPLE
from likewise.http.routes.lookups import QUERY_EXAMPLE

DOCUMENT = json.loads((ROOT / "openapi" / "openapi.json").read_text("utf-8"))


def test_the_stored_document_is_the_served_one(server):
    assert server.call("GET", "/openapi.json") == DOCUMENT, (
        "Run: python -m likewise.http.application > openapi/openapi.json"
    )


def test_the_document_is_valid_and_complete():
    OpenAPI.model_validate(DOCUMENT)
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(DOCUMENT))) == set(
        DOCUMENT["components"]["schemas"]
    )


def shape(value):
    if isinstance(value, dict):
        return {name: shape(item) for name, item in value.items()}
    return [shape(value[0])] if isinstance(value, list) and value else None


def test_each_example_gets_an_answer_of_the_documented_shape(tmp_path):
    calls = [(method, path, call) for path, calls in DOCUMENT["paths"].items() for method, call in calls.items()]
    calls.sort(key=lambda call: (call[0] == "delete", -len(call[1]), call[0] == "get"))
    with serve(tmp_path, "--demo") as server:
        server.call("PUT", "/v1/pipelines/customers", {"steps": [{"fuzzy_lookup": {"index": "customers"}}]})
        job = finished(server, server.post("/v1/compare", json={"pairs": [["a", "b"]]}, headers=ASYNC))["id"]
        doubtful = {"rows": [QUERY_EXAMPLE | {"name": "Jon Sward"}], "queue": True, "accept": {"similarity": 1}}
        server.call("POST", "/v1/indexes/customers/fuzzy-lookup", doubtful)
        server.load("resolved", [ROW_EXAMPLE], key="id", columns=list(QUERY_EXAMPLE), resolve={})
        server.call("POST", "/v1/indexes/resolved/resolve")
        matched = server.call("POST", "/v1/indexes/customers/runs", {"rows": [QUERY_EXAMPLE | {"street": None}]})
        grouped = server.call("POST", "/v1/group/runs", {"columns": ["name"], "rows": [{"name": "Ada Byron"}] * 2})
        server.call("PATCH", f"/v1/runs/{matched['id']}", {"accept": {"confidence": 1}})
        for method, path, call in calls:
            path = path.replace("{name}", "created") if call["operationId"] == "create_index" else path
            is_grouped = method == "delete" or path.endswith(("/groups", "/decisions"))
            path = path.replace("{run}", (grouped if is_grouped else matched)["id"])
            path = path.replace("{name}", "resolved") if call["tags"] == ["entities"] else path
            path = path.replace("{entity}", "1")
            body = call.get("requestBody", {}).get("content", {}).get("application/json", {}).get("example")
            answer = server.request(
                method,
                path.format(
                    name="customers", pipeline="customers", key=1, id=1, job=job, connection="demo", table="customers"
                ),
                json=body,
            )
            assert answer.is_success, answer.text
            documented = call["responses"].get("200", {}).get("content", {}).get("application/json", {}).get("example")
            assert shape(answer.json() if documented else None) == shape(documented), path
            assert str(answer.status_code) in call["responses"]


def test_the_docs_page_needs_nothing_from_elsewhere(server):
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", server.get("/docs").text)
    assert len(links) >= 3
    for link in links:
        assert re.match(r"/\w", link)
        assert server.get(link).is_success
