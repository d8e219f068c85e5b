"""`columns[].kind` and `kinds`, in each interface."""

import pytest
from servers import likewise as command
from servers import lines

import likewise

ROWS = [
    {"id": 1, "name": "Ada Byron", "born": "1984-03-17"},
    {"id": 2, "name": "Wulfric Dray", "born": "1991-11-23"},
]
ASKED = {"name": "Ada Byron", "born": "17 March 1984"}


def columns(kind):
    return ["name", {"name": "born", "kind": kind}]


def test_another_kind_rebuilds_the_index_and_keeps_its_decisions(server, name, tmp_path):
    path, stranger = (
        server.load(name, ROWS, key="id", columns=["name", "born"]),
        {"name": "Xu Qwfp", "born": "1 May 1950"},
    )
    server.call("POST", f"{path}/decisions", {"decisions": [{"row": stranger, "is": 2}]})
    assert server.call("GET", path)["kinds"]["born"] == "date"
    for kind in ("text", "date", "code"):
        status = server.call("PUT", path, {"key": "id", "columns": columns(kind)})
        assert (status["kinds"]["born"], status["definition"]["columns"][1]["kind"]) == (kind, kind)
        found, decided = server.call("POST", f"{path}/fuzzy-lookup", {"rows": [ASKED, stranger]})["results"]
        assert (found["candidates"][0]["column_similarity"]["born"] == 1, decided["key"]) == (kind == "date", 2)
    (tmp_path / "saved").write_bytes(server.get(f"{path}/export").content)
    assert likewise.Index.load(tmp_path / "saved").kinds == status["kinds"]


@pytest.mark.parametrize("kind", ["text", "date"])
def test_grouping_and_a_stored_pipeline_read_it(server, name, kind):
    rows, group = [ROWS[0], ASKED], {"columns": columns(kind), "min_similarity": 0.999}
    assert len(likewise.group(rows, only="duplicates", **group)) == 2 * (kind == "date")
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"group": group}]})
    results = server.call("POST", f"/v1/pipelines/{name}/run", {"rows": rows})["results"]
    assert any(result["outcome"] == "duplicate" for result in results) == (kind == "date")


def test_the_command_line_has_a_short_way():
    def run(kinds):
        flags = ["--columns", "name,born", "--min-similarity", "0.999", "--only", "duplicates", "--kinds", kinds]
        return command("group", "-", *flags, input="name,born\nAda Byron,1984-03-17\nAda Byron,17 March 1984\n")

    assert [len(lines(run(kinds).stdout)) for kinds in ("name=person, Born=date", "born=text")] == [2, 0]
    assert "NAME=KIND" in run("date").stderr
    assert "'organisation'" in run("born=day").stderr
