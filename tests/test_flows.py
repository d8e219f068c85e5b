"""The examples, on pushed rows and on PostgreSQL; and inserts into tables."""

import csv
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from databases import Session
from servers import COMMAND, CSV, ROOT, environment, lines, refusal, serve

EXAMPLES = ROOT / "examples"


def connection(name, url, write="true"):
    return {f"LIKEWISE_CONNECTIONS_{name}_URL": url, f"LIKEWISE_CONNECTIONS_{name}_WRITE": write}


@pytest.fixture(scope="module")
def sql(postgres):
    with Session(postgres.url()) as session:
        yield session


@pytest.fixture(scope="module")
def sqlite_url(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/shop.db"


@pytest.fixture(scope="module")
def writer(tmp_path_factory, postgres, mariadb, sqlite_url):
    variables = connection("POSTGRESQL", postgres.url()) | connection("READER", postgres.url(), "false")
    variables |= connection("SQLITE", sqlite_url) | connection("MYSQL", mariadb.url("shop"))
    variables["LIKEWISE_CONNECTIONS_POSTGRESQL_CHANGE"] = "rejects"
    with serve(tmp_path_factory.mktemp("writer"), **variables) as server:
        yield server


class Example:
    def __init__(self, server, folder, sql):
        self.server, self.folder = server, EXAMPLES / folder
        for path in self.folder.glob("*.index.json"):
            name, definition = path.name.split(".")[0], json.loads(path.read_text())
            index, rows = f"/v1/indexes/example-{name}", (self.folder / f"{name}.csv").read_text("utf-8")
            server.delete(index)
            if sql:
                header, *values = csv.reader(rows.splitlines())
                columns = ", ".join(f"{column} text" for column in header)
                sql(f"CREATE TABLE {name} (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, {columns})")
                sql.wait(sql.raw.copy_records_to_table(name, records=values, columns=header))
                definition["source"] = {"connection": "postgresql", "table": name, "sync": "triggers"}
            server.call("PUT", index, definition)
            if not sql:
                server.call("PUT", f"{index}/rows", content=rows, headers=CSV)

    def run(self, name, content=None, **options):
        """The rows left before and after each step, and the answer."""
        path = f"/v1/pipelines/example-{name}"
        self.server.call("PUT", path, json.loads((self.folder / f"{name}.pipeline.json").read_text()))
        content = content or (self.folder / "input.csv").read_text("utf-8")
        response = self.server.post(f"{path}/run", content=content, headers=CSV, params=options)
        assert response.is_success, response.text
        steps = json.loads(response.headers["likewise-steps"])
        return [steps[0]["in"], *(step["out"] for step in steps)], response

    def row(self, name, key):
        return self.server.call("GET", f"/v1/indexes/example-{name}/rows/{key}")


@pytest.fixture(params=["pushed", "postgresql"])
def example(request, writer, sql):
    return lambda folder: Example(writer, folder, sql if request.param == "postgresql" else None)


def test_invoices(tmp_path):
    (program := tmp_path / "likewise").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o700)
    variables = environment(PATH=os.pathsep.join([str(tmp_path), os.environ["PATH"]]), no_proxy="127.0.0.1")
    run = subprocess.run([EXAMPLES / "invoices/run.sh"], env=variables, capture_output=True, text=True, check=True)
    answer, facts, rejects = run.stdout.split("\n\n")
    assert [step["out"] for step in json.loads(answer)["steps"]] == [12, 12, 12, 11, 11]
    assert [(line["Invoice"], line["Reasons"]) for line in lines(rejects)] == [
        ("1009", "No product has this code or name"),
        ("1013", "Sold: type"),
    ]
    found = lines(facts)
    assert list(found[1].values()) == ["1002", "20260302", "3", "1", "2", "119.8"]
    assert [int(line["ProductKey"]) for line in found] == [1, 3, 6, 4, 2, 5, 2, 3, 1, 6, 4]
    keys = [int(line["CustomerKey"]) for line in found]
    harris, demirci = keys[3], keys[8]
    assert (keys, {harris, demirci}) == ([1, 1, 2, harris, 3, harris, 5, 4, demirci, harris, 7], {9, 10})


def test_invoices_on_postgresql(writer, sql):
    folder = EXAMPLES / "invoices"
    schema = (folder / "warehouse.sql").read_text()
    sql(*schema.replace("INTEGER", "int GENERATED ALWAYS AS IDENTITY").strip("; \n").split(";"))
    for name in ("dates", "products", "buyers", "sales"):
        for kind, path in {"index": "indexes", "pipeline": "pipelines"}.items():
            if (file := folder / f"{name}.{kind}.json").exists():
                writer.call(
                    "PUT", f"/v1/{path}/example-{name}", json.loads(file.read_text().replace("dw", "postgresql"))
                )
    for _ in range(2):
        writer.call("POST", "/v1/pipelines/example-sales/run", {})
    assert sql("SELECT name FROM dimCustomer WHERE CustomerKey > 8 ORDER BY 1") == [
        ("Matthew Harris",),
        ("Yusuf Demirci",),
    ]
    assert sql("SELECT count(*), count(DISTINCT f), (SELECT count(*) FROM rejects) FROM fctSales f") == [(22, 11, 2)]


def test_deduplication(example):
    counts, answer = example("deduplication").run("customers", only="new")
    assert counts == [39, 11, 10, 10, 9, 6, 4]
    assert sorted(line["name"][:7] for line in lines(answer)) == ["Matthew", "Siobhán", "Teodoro", "Wulfric"]


def test_first_names(example):
    counts, answer = example("first-names").run("variants")
    assert counts == [8, 1]
    assert [(line["_Outcome"], line["match_standard"], line["match_name_group"]) for line in lines(answer)] == [
        *[("match", "Thomas", "1")] * 3,
        *[("match", "Peter", "2")] * 2,
        ("match", "William", "3"),
        ("review", "Margaret", "4"),
        ("new", "", ""),
    ]


def test_validation(example):
    flow = example("validation")
    text = (flow.folder / "input.csv").read_text()
    counts, answer = flow.run("shops")
    found = lines(answer)
    assert counts == [10, 6, 3, 0]
    assert [list(line.values())[:8] for line in found] == list(csv.reader(text.splitlines()))[1:]
    assert [(line["_Outcome"], line["_Key"], line["_Reasons"]) for line in found] == [
        ("match", "1", ""),
        ("match", "1", ""),
        ("inserted", "4", "email: pattern (warn)"),
        ("invalid", "", "receipt, line: unique"),
        ("invalid", "", "sold: type; quantity: type"),
        ("invalid", "", "quantity: min; price: min"),
        ("invalid", "", "shop: required"),
        ("duplicate", "4", ""),
        ("match", "3", ""),
        ("inserted", "5", ""),
    ]
    assert [found[1][f"{name}_clean"] for name in ("shop", "sold", "channel")] == ["S01", "2026-02-03", "till"]
    assert len({line["_Checksum"] for line in found}) == 10
    assert flow.row("shops", 4).items() >= {"code": "S09", "name": "N/A"}.items()
    short = "\n".join(text.replace("S09", "S77").splitlines()[:5]) + "\n"
    assert "min_rows" in refusal(flow.server.post("/v1/pipelines/example-shops/run", content=short, headers=CSV), 422)
    assert flow.server.call("GET", "/v1/indexes/example-shops")["rows"] == 5


@pytest.mark.parametrize(("folder", "count"), [("deduplication", 4), ("first-names", 8), ("validation", 10)])
def test_the_scripts_run(server, folder, count):
    variables = environment(URL=str(server.base_url), no_proxy="127.0.0.1")
    run = subprocess.run(
        [EXAMPLES / folder / "run.sh"], env=variables, capture_output=True, encoding="utf-8", check=True
    )
    assert len(lines(run.stdout)) == count


def inserting(server, name, dialect="postgresql", sync="triggers", columns=("name", "city"), on=("name",), **insert):
    """An index on the table of its name, and the path that runs a pipeline into it."""
    source = {"connection": dialect, "table": name, "sync": sync}
    server.call("PUT", f"/v1/indexes/{name}", {"columns": columns, "source": source})
    steps = [{"lookup": {"index": name, "on": on}}, {"insert": {"index": name, **insert}}]
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
    return f"/v1/pipelines/{name}/run"


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call[0].call("POST", call[1], {"rows": call[2]})["results"], calls))


@pytest.mark.parametrize("way", ["pushed", "postgresql", "sqlite", "mysql"])
def test_eight_runs_at_once_insert_once(writer, sql, mariadb, sqlite_url, tmp_path, name, way):
    name, servers = name.replace("-", "_"), [writer]
    key = {"postgresql": "serial", "sqlite": "INTEGER", "mysql": "int AUTO_INCREMENT"}.get(way)
    with ExitStack() as stack:
        if way == "pushed":
            writer.load(name, [{"name": "Ada Byron", "city": "London"}], columns=["name", "city"])
            steps = [{"fuzzy_lookup": {"index": name}}, {"insert": {"index": name}}]
            writer.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
        else:
            own = stack.enter_context(Session({"sqlite": sqlite_url, "mysql": mariadb.url("shop")}.get(way, sql.url)))
            own(f"CREATE TABLE {name} (id {key} PRIMARY KEY, name text, city text)")
            own(f"INSERT INTO {name} (name, city) VALUES ('Ada Byron', 'London')")
            if way == "postgresql":
                servers.append(stack.enter_context(serve(tmp_path, **connection("POSTGRESQL", sql.url))))
            for server in servers:
                inserting(server, name, way, "manual" if way == "mysql" else "triggers")
        row = {"name": "Wulfric Dray", "city": "Hull"}
        answers = at_once([(servers[at % len(servers)], f"/v1/pipelines/{name}/run", [row]) for at in range(8)])
        assert sorted((result["outcome"], result["key"]) for (result,) in answers) == [
            ("inserted", 2),
            *[("match", 2)] * 7,
        ]
        assert writer.call("GET", f"/v1/indexes/{name}")["rows"] == 2
        assert way == "pushed" or own(f"SELECT count(*) FROM {name}") == [(2,)]


def test_values_and_keys_get_the_tables_types(writer, sql):
    sql(
        'CREATE TABLE "Odd :table" ("K" uuid PRIMARY KEY DEFAULT gen_random_uuid(), "na""me%s" text, born date, '
        "size int, price numeric(6, 2), tags jsonb, code char(4), active bool NOT NULL)"
    )
    source = {"connection": "postgresql", "table": "Odd :table", "sync": "manual"}
    writer.call(
        "PUT", "/v1/indexes/odd", {"columns": ['na"me%s'], "include": ["born", "size", "price"], "source": source}
    )
    columns = ["K", 'na"me%s', "born", "size", "price", "tags", "code"]
    steps = [
        {"lookup": {"index": "odd"}},
        {"insert": {"index": "odd", "columns": columns, "defaults": {"ACTIVE": True}}},
    ]
    writer.call("PUT", "/v1/pipelines/odd", {"steps": steps})
    given, text = "00000000-0000-0000-0000-000000000001", "'); DROP TABLE x; --\\ {a,b}"
    rows = [
        dict(zip(columns, values, strict=False))
        for values in ([None, text, "1980-02-01", "12.0", 1.5, [1], "ab"], [given, "NULL", " "])
    ]
    first, second = writer.call("POST", "/v1/pipelines/odd/run", {"rows": rows})["results"]
    assert second["key"] == given != first["key"]
    assert writer.get(f"/v1/indexes/odd/rows/{first['key']}").text.endswith(
        '"born":"1980-02-01","size":12,"price":1.50}'
    )
    assert sql('SELECT "na""me%s", tags, code, active FROM "Odd :table" ORDER BY size') == [
        (text, "[1]", "ab  ", True),
        ("NULL", None, None, True),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"name": "secret" * 3}, "Row 2 cannot go into the column 'name'"),
        ({"name": "secret", "born": "01/02/1980"}, "ISO 8601"),
        ({"name": "secret", "born": "1980-02-31"}, "refuses a new row"),
        ({"name": "secret", "size": -1}, "positive"),
        ({"name": "secret", "size": None}, "needs a value"),
        ({"name": "secret", "size": "007"}, "row 2 in a form that no lookup finds"),
    ],
)
def test_one_row_that_the_table_refuses_inserts_nothing(writer, sql, name, row, cause):
    name = name.replace("-", "_")
    sql(
        f"CREATE TABLE {name} (id serial PRIMARY KEY, name varchar(9), born date, "
        "size int NOT NULL CONSTRAINT positive CHECK (size > 0))"
    )
    columns = ["name", "born", "size"]
    path = inserting(writer, name, sync="manual", columns=columns, on=["name", "size"] if row.get("size") else ["name"])
    detail = refusal(writer.post(path, json={"rows": [{"name": "fine", "size": 1}, {"size": 1} | row]}), 422)
    assert cause in detail
    assert "secret" not in detail + writer.log
    assert sql(f"SELECT count(*) FROM {name}") == [(0,)]


def test_a_dry_run_and_a_read_only_connection_write_nothing(writer, sql):
    sql("CREATE TABLE untouched (id serial PRIMARY KEY, name text, city text)")
    body = {"rows": [{"id": 99, "name": "Ada Byron", "city": "London"}], "dry_run": True}
    path = inserting(writer, "untouched")
    (result,) = writer.call("POST", path, body)["results"]
    assert (result["outcome"], result["key"], sql("SELECT count(*) FROM untouched")) == ("inserted", None, [(0,)])
    # The input's own `id` is not the table's.
    assert writer.call("POST", path, body | {"dry_run": False})["results"][0]["key"] == 1
    source = {"connection": "reader", "table": "untouched", "sync": "manual"}
    writer.call("PUT", "/v1/indexes/untouched", {"columns": ["name", "city"], "source": source})
    assert "connections.reader.write" in refusal(writer.post(path, json=body), 422)
    steps = writer.call("GET", "/v1/pipelines/untouched")["steps"]
    assert "read-only" in refusal(writer.put("/v1/pipelines/untouched", json={"steps": steps}), 422)
