"""`map` between an input and a reference that divide their values differently."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import PEOPLE
from servers import CSV, likewise, lines, refusal

from likewise.matching.search import spread_of
from likewise.options import Reference
from likewise_engine.index import Index
from likewise_engine.tables.table import Table

JOIN = {"first": "name", "middle": "name", "last": "name"}
SPLIT = [
    {"last": "Natarajan", "first": " Priya ", "middle": "", "city": "Portland"},
    {"last": "Harris", "first": "Matthew", "city": "Burlington"},
    {"last": None, "first": "John Sward", "middle": " ", "city": "Redmond"},
    {"last": "", "first": None, "city": "Redmond"},
]
WHOLE = [
    {"name": name, "city": row["city"]}
    for name, row in zip(["Priya Natarajan", "Matthew Harris", "John Sward", None], SPLIT, strict=True)
]
SPREAD = {"who": ["name", "city"]}


@pytest.mark.parametrize("operation", ["lookup", "fuzzy-lookup"])
def test_joined_inputs_answer_as_the_whole_value(server, people, operation):
    joined = server.call("POST", f"{people}/{operation}", {"rows": SPLIT, "map": JOIN})
    assert joined == server.call("POST", f"{people}/{operation}", {"rows": WHOLE})
    assert [result["key"] for result in joined["results"][:3]] == [2, 3, 1]


def test_a_file_keeps_its_own_columns(server, people):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(SPLIT), file)
    headers = {"Content-Type": "application/vnd.apache.parquet", "Accept": "text/csv"}
    query = {"map": '{"FIRST": "Name", "last": ["name"]}'}
    found = lines(server.post(f"{people}/lookup", params=query, content=file.getvalue(), headers=headers))
    assert [(line["last"], line["_Key"]) for line in found] == [
        ("Natarajan", "2"),
        ("Harris", "3"),
        ("", "1"),
        ("", ""),
    ]
    lacking = server.post(f"{people}/lookup", params=query, content="first,city\nAda,Hull\n", headers=CSV)
    assert "'last'" in refusal(lacking, 422)


def test_pushed_rows_are_joined_in_the_order_of_the_map(server, name):
    path = server.load(name, [], key="id", columns=["name"])
    row = {"first": "Ada", "id": 1, "last": "Byron", "note": 1.50}
    server.call("POST", f"{path}/rows", {"rows": [row], "map": {"last": "name", "first": "name"}})
    assert server.call("GET", f"{path}/rows/1") == {"id": 1, "name": "Byron Ada", "note": 1.5}


@pytest.mark.parametrize(
    ("mapping", "row"), [(JOIN, {"first": "The", "last": "Countess"}), (SPREAD, {"who": "The Countess, Hull"})]
)
def test_decisions_hold_through_the_same_map(server, name, mapping, row):
    path = server.load(name, PEOPLE, key="id", columns=["name", "city"])
    for verdict, key in (({"is": 3}, 3), ({"none": True}, None)):
        server.call("POST", f"{path}/decisions", {"decisions": [{"row": row, **verdict}], "map": mapping})
        assert server.call("POST", f"{path}/fuzzy-lookup", {"rows": [row], "map": mapping})["results"][0]["key"] == key


def test_one_input_is_compared_with_several_columns(server, people):
    asked = {"rows": [{"who": "Priya Natarajan, Portland"}], "map": SPREAD}
    (best,) = server.call("POST", f"{people}/fuzzy-lookup", asked)["results"][0]["candidates"]
    assert (best["key"], None in best["column_similarity"].values()) == (2, False)


def test_the_engine_is_told_the_compared_columns_that_share_an_input():
    definition = Reference(key="id", columns=["name", "street", "city", "zip"]).for_engine()
    index = Index.build(definition, Table.from_rows([], ["id", "name", "street", "city", "zip", "state"]))
    mapping = {"a": "name", "line1": ("ZIP", "street", "city", "state"), "line2": ("street", "city", "zip", "state")}
    assert spread_of(index, mapping, definition.names) == (("zip", "street", "city"),)
    assert spread_of(index, mapping, ["name", "city"]) == ()


def test_several_columns_are_refused_elsewhere(server, name):
    path = server.load(name, PEOPLE, key="id", columns=["name", {"name": "city", "match": "exact"}])
    asked = {"rows": [{"who": "Ada"}], "map": SPREAD}
    for call in ("lookup", "rows"):
        assert "only a fuzzy lookup" in refusal(server.post(f"{path}/{call}", json=asked), 422)
    step = {"fuzzy_lookup": {"index": name, "map": SPREAD}}
    for response in (
        server.post(f"{path}/fuzzy-lookup", json=asked),
        server.post(f"{path}/fuzzy-lookup", json=asked | {"rows": []}),
        server.post(f"{path}/decisions", json={"decisions": [{"row": {"who": "Ada"}, "is": 1}], "map": SPREAD}),
        server.put(f"/v1/pipelines/{name}", json={"steps": [step]}),
    ):
        assert "'city' is compared exactly" in refusal(response, 422)


def test_a_pipeline_inserts_joined_values_once_and_splits_nothing(server, name):
    index, path = (
        server.load(name, [{"name": "Ada Byron", "city": "Hull"}], columns=["name", "city"]),
        f"/v1/pipelines/{name}",
    )
    server.call("PUT", path, {"steps": [{"fuzzy_lookup": {"index": name, "map": JOIN}}, {"insert": {"index": name}}]})
    for outcome in ("inserted", "match"):
        results = server.call("POST", f"{path}/run", {"rows": SPLIT[:2]})["results"]
        assert [(each["outcome"], each["key"]) for each in results] == [(outcome, 2), (outcome, 3)]
    assert server.call("GET", f"{index}/rows/2")["name"] == "Priya Natarajan"
    steps = [{"fuzzy_lookup": {"index": name, "map": SPREAD}}, {"insert": {"index": name}}]
    assert "cannot split 'who'" in refusal(server.put(path, json={"steps": steps}), 422)


def test_the_commands_take_it(tmp_path):
    (tmp_path / "known.csv").write_text("id,name\n1,Ada Byron\n2,Grace Hopper\n")
    (tmp_path / "new.csv").write_text("id,last,first\n7,Hopper,Grace\n")
    (tmp_path / "truth.csv").write_text("new,known\n7,2\n")
    flags = ("--columns", "name", "--key", "id", "--map", '{"first": "name", "last": "name"}')
    (line,) = lines(likewise("match", "known.csv", "new.csv", *flags, cwd=tmp_path).stdout)
    assert (line["_Key"], line["_Similarity"]) == ("2", "1")
    assert (
        '"recall":1.0'
        in likewise("evaluate", "known.csv", "new.csv", "truth.csv", "--json", *flags, cwd=tmp_path).stdout
    )


def test_a_decided_row_that_no_search_finds_is_compared_with_its_joined_columns(server, name):
    rows = [{"id": 1, "first": "Wulfric", "last": "Dray"}]
    columns = ["first", {"name": "last", "min_similarity": 0.999}]
    path, mapping = server.load(name, rows, key="id", columns=columns), {"who": ["first", "last"]}
    asked = {"rows": [{"who": "Wulfric Dray"}, {"who": "Wulfrik Dray"}], "map": mapping}
    assert [each["key"] for each in server.call("POST", f"{path}/fuzzy-lookup", asked)["results"]] == [1, None]
    server.call("POST", f"{path}/decisions", {"decisions": [{"row": asked["rows"][1], "is": 1}], "map": mapping})
    (found,) = server.call("POST", f"{path}/fuzzy-lookup", asked)["results"][1]["candidates"]
    (score,) = server.call("POST", "/v1/compare", {"pairs": [["Wulfrik Dray", "Wulfric Dray"]]})["results"]
    assert found["column_similarity"] == {"first": score, "last": score}
