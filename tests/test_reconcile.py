"""The Reconciliation API, with the requests that OpenRefine 3.6.2 was recorded to send."""

import json

import pytest
from servers import ROOT, refusal, serve

RECORDED = json.loads((ROOT / "tests" / "stored" / "openrefine-3.6.2.json").read_text("utf-8"))
URL = "/v1/indexes/people/reconcile"
ODD = "A/2&x+y"
ROWS = [
    {"id": 1, "name": "John Sward", "city": "Redmond", "zip": 98052},
    {"id": ODD, "name": "Zoë Müller", "city": "Köln", "zip": 50667},
    {"id": 3, "name": "Ada Byron", "city": "London"},
    {"id": 4, "name": "Ada Byron", "city": "London"},
]


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """A service with an API key, which OpenRefine cannot send."""
    with serve(tmp_path_factory.mktemp("keyed"), LIKEWISE_API_KEY="key") as server:
        server.headers["Authorization"] = "Bearer key"
        server.load("people", ROWS, key="id", columns=["name", "city"], reconcile_token="secret")
        server.load("closed", ROWS, key="id", columns=["name"])
        del server.headers["Authorization"]
        yield server


def replay(server, name):
    sent = RECORDED[name]
    response = server.request(sent["method"], sent["url"], headers=sent["headers"], content=sent["body"])
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, "*"), response.text
    return response


def accepted(answer):
    return {name: [each["id"] for each in query["result"] if each["match"]] for name, query in answer.items()}


def test_the_manifest_leads_to_what_openrefine_asked_for(keyed):
    manifest, base = replay(keyed, "manifest").json(), str(keyed.base_url)
    assert manifest["versions"] == ["0.2"]
    assert manifest["preview"]["url"].replace("{{id}}", ODD) == base + RECORDED["preview"]["url"]
    services = [
        manifest["suggest"]["entity"],
        manifest["suggest"]["property"],
        manifest["extend"]["propose_properties"],
    ]
    for service, name in zip(services, ("suggest entity", "suggest property", "propose properties"), strict=True):
        assert (base + RECORDED[name]["url"]).startswith(service["service_url"] + service["service_path"])


def test_openrefines_queries_match_only_what_is_sure(keyed):
    assert replay(keyed, "guess types").json()["q1"]["result"][0]["type"] == [{"id": "people", "name": "people"}]
    answer = replay(keyed, "reconcile").json()
    assert accepted(answer) == {"q0": [ODD], "q1": ["1"], "q2": [], "q3": []}
    assert {each["id"] for each in answer["q2"]["result"][:2]} == {"3", "4"}


def test_openrefine_suggests_previews_and_extends(keyed):
    assert replay(keyed, "suggest property").json() == {"result": [{"id": "city", "name": "city"}]}
    assert [each["name"] for each in replay(keyed, "suggest entity").json()["result"][:2]] == ["Ada Byron"] * 2
    assert keyed.call("GET", f"{URL}/suggest/entity?token=secret&prefix=john sw")["result"][0]["id"] == "1"
    assert "50667" in replay(keyed, "preview").text
    assert [each["id"] for each in replay(keyed, "propose properties").json()["properties"]] == list(ROWS[0])
    assert replay(keyed, "extend").json() == {
        "meta": [{"id": "zip", "name": "zip"}],
        "rows": {"1": {"zip": [{"int": 98052}]}, "4": {"zip": []}, ODD: {"zip": [{"int": 50667}]}},
    }


def test_the_token_opens_its_own_index_and_nothing_else(keyed):
    for path in ("", "/suggest/entity", "/properties", "/preview"):
        for token in ("", "?token=", "?token=sécret", "?token=key"):
            assert "token" in refusal(keyed.get(URL + path + token), 403)
        assert keyed.options(URL + path).headers["access-control-allow-origin"] == "*"
    for name in ("closed", "absent"):
        assert "reconcile_token" in refusal(keyed.get(f"/v1/indexes/{name}/reconcile?token="), 403)
        refusal(keyed.get(f"/v1/indexes/{name}/reconcile?token=", headers={"Authorization": "Bearer key"}), 404)
    for path in ("people", "people/rows/1", "people/rows/reconcile", "people/decisions"):
        refusal(keyed.get(f"/v1/indexes/{path}?token=secret"), 401)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({}, "`queries` or `extend`"),
        ({"queries": "{"}, "`queries`"),
        ({"queries": '{"q": {"query": "Ada", "limit": 5000}}'}, "limits.candidates"),
        ({"queries": '{"q": {"query": "Ada", "properties": [{"pid": "ctiy", "v": "London"}]}}'}, "'ctiy'"),
        ({"queries": '{"q": {"query": "Ada", "properties": [{"pid": "id", "v": "2"}]}}'}, "does not compare"),
        ({"extend": '{"ids": ["1"], "properties": [{"id": "pin"}]}'}, "'pin'"),
    ],
)
def test_a_bad_batch_is_explained(keyed, form, cause):
    assert cause in refusal(keyed.post(f"{URL}?token=secret", data=form), 422)


def test_the_rest_of_the_protocol_on_a_service_without_a_key(server, name):
    rows = [{"shop": "a", "no": no, "name": "<b>Ada</b>", "land": "GB", "big": 2**63 + 1} for no in (1, 2)]
    columns = [{"name": "land", "match": "exact"}, "name"]
    index = server.load(name, rows, key=["shop", "no"], columns=columns, reconcile_token="t")
    server.call("POST", f"{index}/decisions", {"decisions": [{"row": {"name": "Ada B", "land": "GB"}, "is": ["a", 2]}]})
    land = {"pid": "land", "v": [{"id": "Q145", "name": "GB"}]}
    queries = {
        "a": {"query": "Ada B", "properties": [land]},
        "b": {"properties": [land]},
        "c": {"query": "Ada"},
        "d": {},
    }

    def get(path="", **fields):
        return server.get(
            f"{index}/reconcile{path}", params={"token": "t"} | fields, headers={"Origin": "https://a.example"}
        )

    answer, key = get(queries=json.dumps(queries)).json(), '["a",2]'
    assert accepted(answer) == {"a": [key], "b": [], "c": [], "d": []}
    assert len(answer["c"]["result"]) == 2
    extended = get(extend=json.dumps({"ids": [key, "gone"], "properties": [{"id": "big"}]})).json()
    assert extended["rows"] == {key: {"big": [{"str": str(2**63 + 1)}]}, "gone": {"big": []}}
    page = get("/preview", id=key).text
    assert "&lt;b&gt;Ada" in page and "<b>" not in page
    assert get("/suggest/entity", prefix=key).json()["result"][0]["id"] == key
    assert get("/suggest/type", prefix="", cursor=1).json() == {"result": []}
    refusal(server.get(f"{index}/reconcile?token=t", headers={"Host": "a.example"}), 403)
