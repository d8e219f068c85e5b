"""Whole loads, from staging tables to dimensions and facts, in each kind of database."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import httpx
import pytest
from databases import Session, eventually
from servers import ROOT, SOURCES, likewise, refusal, serve
from warehouses import KEYS, VALID, Dimension, Model, connections, fill, nights

import likewise as library

DIALECTS = list(KEYS)


@pytest.fixture(scope="module")
def urls(tmp_path_factory, postgres, mariadb):
    (file := tmp_path_factory.mktemp("warehouse") / "dw.db").touch()
    return {"postgresql": postgres.url(), "mysql": mariadb.url("shop"), "sqlite": f"sqlite:///{file}"}


@pytest.fixture(scope="module")
def loader(tmp_path_factory, urls):
    """Calls at the same time may meet different workers."""
    with serve(tmp_path_factory.mktemp("loader"), "--workers", "2", **connections(urls)) as server:
        yield server
        assert "Secret" not in server.log


@pytest.fixture
def name(name):
    return name.replace("-", "_")


@pytest.fixture(params=DIALECTS)
def sql(request, urls):
    with Session(urls[request.param]) if request.param else nullcontext() as session:
        yield session


def follow(server, sql, table, **definition):
    source = {"connection": sql.dialect, "table": table, "sync": "manual"}
    server.call("PUT", f"/v1/indexes/{table}", {"source": source, **definition})


def output(sql, table, *only, mode="append", **more):
    return {"connection": sql.dialect, "table": table, "only": only, "mode": mode, **more}


@pytest.mark.parametrize("sql", [None, *DIALECTS], indirect=True)
def test_many_nights_leave_the_dimension_equal_to_the_model(loader, sql, name):
    dimension, model = Dimension(loader, name, sql), Model()
    with ThreadPoolExecutor(2) as pool:
        for night, (day, feed, sold) in enumerate(nights(17, 8)):
            body, expected = dimension.stage(feed), model.merge(feed, day)
            if night % 3:
                assert dimension.merge(body, day) == expected
            else:
                both, again = pool.map(dimension.merge, [body] * 2, [day] * 2), model.merge(feed, day)
                assert list(both) in ([expected, again], [again, expected])
            keys, retried = pool.map(dimension.sell, [sold] * 2, [day] * 2)
            assert keys == retried
            for number in sold:
                model.infer(number)
            dimension.check(model, sold, keys, day)


def test_what_a_table_rounds_or_respells_is_no_change(loader, sql, name):
    moment = {"postgresql": "timestamptz", "mysql": "datetime", "sqlite": "timestamp"}[sql.dialect]
    sql(
        f"CREATE TABLE {name} (sk {KEYS[sql.dialect]}, number int, name text, price decimal(6, 2), seen {moment}, "
        f"sold boolean, note text, loaded int DEFAULT 0, valid_from {moment}, valid_to {moment}, is_current smallint)"
    )
    follow(loader, sql, name, columns=["name"])
    merge = {"index": name, "on": ["number"], "history": ["price", "seen", "sold"], "valid": VALID}
    loader.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"merge": merge}]})

    def run(price):
        row = {"number": "007", "name": "Pump", "price": price, "seen": "2024-01-31T12:00:00+02:00", "sold": True}
        (result,) = loader.call("POST", f"/v1/pipelines/{name}/run", {"rows": [row]})["results"]
        return result["outcome"], result["key"]

    assert [run("1.005"), run("1.005")] == [("inserted", 1), ("unchanged", 1)]
    sql(f"UPDATE {name} SET note = 'by another feed', loaded = 1")
    assert [run(2), run("2.00")] == [("changed", 2), ("unchanged", 2)]
    assert sql(f"SELECT number, name, note, loaded, is_current FROM {name} ORDER BY sk") == [
        (7, "Pump", "by another feed", 1, 0),
        (7, "Pump", "by another feed", 0, 1),
    ]
    assert sql(f"SELECT count(*) FROM {name} a JOIN {name} b ON a.valid_to = b.valid_from AND b.sk = 2") == [(1,)]


def test_an_invalid_row_keeps_its_member_however_its_key_is_spelt(loader, sql, name):
    guid = "text" if sql.dialect == "sqlite" else "uuid"
    sql(f"CREATE TABLE {name} (sk {KEYS[sql.dialect]}, g {guid}, size decimal(4, 2), day date, mail text, ended date)")
    follow(loader, sql, name, columns=["mail"])
    checks = [{"mail": {"pattern": ".+@.+"}}, {"day": {"type": "date", "format": "%d.%m.%Y"}}]
    merge = {"index": name, "on": ["g", "size", "day"], "valid": {"to": "ended"}, "missing": "expire"}
    steps = [*({"validate": {"columns": each}} for each in checks), {"merge": merge}]
    loader.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
    row = {"g": "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "size": "01.5", "mail": "a@b"}
    rows = [row | {"day": f"{day}.1.2024"} for day in range(1, 5)]
    broken = [rows[0] | {"mail": "x"}, *rows[1:3], dict.fromkeys(rows[0], "x")]
    for feed in (rows, broken):
        loader.call("POST", f"/v1/pipelines/{name}/run", {"rows": feed})
    assert sql(f"SELECT sk FROM {name} WHERE ended IS NOT NULL") == [(4,)]


def test_an_output_gets_each_rows_last_value(loader, urls, name):
    """Whichever step has cleaned or hidden a column, and whichever has settled the row."""
    loader.load(name, [{"sk": 70, "item": 1}], key="sk", columns=["item"])
    loader.call("PUT", f"/v1/pipelines/{name}_key", {"steps": [{"lookup": {"index": name}}]})
    checks = {"amount": {"type": "decimal", "format": "1.234,5"}, "item": {"type": "integer"}}
    steps = [
        {"dedupe": {"on": ["line"]}},
        {"validate": {"columns": checks | {"count": {"type": "integer", "default": 1}}}},
        {"attach": {"pipeline": f"{name}_key", "as": "item"}},
        {"derive": {"amount": {"multiply": ["amount", 100]}, "day": {"date": "day"}, "seen": {"value": 1}}},
    ]
    cells = [(1, "2,5", 1, "2024-01-31 10:00"), (1, "1.200", 1, None), (2, "1", 9, None), (3, "1", 1, "soon")]
    rows = [dict(zip(("line", "amount", "item", "day"), each, strict=True)) for each in cells]
    with Session(urls["sqlite"]) as sql:
        sql(f"CREATE TABLE {name} (line int, amount decimal(9, 2), item int, day text, count int, seen int)")
        outputs = [output(sql, name, "new", "duplicate", "invalid")]
        loader.call("PUT", f"/v1/pipelines/{name}", {"steps": steps, "outputs": outputs})
        loader.call("POST", f"/v1/pipelines/{name}/run", {"rows": rows})
        assert sql(f"SELECT * FROM {name}") == [
            (1, 250, 70, "2024-01-31", 1, 1),
            (1, 1200, 1, None, 1, None),
            (2, 1, 9, None, 1, None),
            (3, 100, 70, "soon", 1, 1),
        ]


def test_where_finds_a_flag_that_is_a_bit(loader, urls, name):
    with Session(urls["mysql"]) as sql:
        sql(f"CREATE TABLE {name} (sk int PRIMARY KEY, n int, held bit(1))")
        sql(f"INSERT INTO {name} VALUES (1, 7, 0), (2, 7, 1)")
        follow(loader, sql, name, columns=["n"], include=["held"])
    for wanted, key in ((True, 2), (1, 2), (False, 1)):
        answer = loader.call("POST", f"/v1/indexes/{name}/lookup", {"rows": [{"n": 7}], "where": {"held": wanted}})
        assert answer["results"][0]["key"] == key


class Sales:
    """Staged lines that go to facts and rejects, and whose new customers go into their dimension."""

    def __init__(self, server, sql, name):
        self.server, self.sql, self.name, self.path = server, sql, name, f"/v1/pipelines/{name}"
        sql(
            f"CREATE TABLE {name} (sk {KEYS[sql.dialect]}, name varchar(30))",
            f"CREATE TABLE {name}_stage (line int PRIMARY KEY, buyer text, amount text, unused text)",
            f"CREATE TABLE {name}_facts (id {KEYS[sql.dialect]}, line int, buyer_sk int NOT NULL, "
            "amount decimal(8, 2) CHECK (amount > 0))",
            f"CREATE TABLE {name}_rejects (line int, amount text, why text)",
        )
        follow(server, sql, name, columns=["name"])
        server.call("PUT", f"{self.path}_key", {"steps": [{"lookup": {"index": name}}, {"insert": {"index": name}}]})
        self.pipeline = {
            "input": {"connection": sql.dialect, "table": f"{name}_stage"},
            "steps": [
                {"validate": {"columns": {"amount": {"type": "decimal", "format": "1.234,5"}}}},
                {"attach": {"pipeline": f"{name}_key", "map": {"buyer": "name"}, "as": "Buyer_SK"}},
            ],
            "outputs": [
                output(sql, f"{name}_facts", "new"),
                output(sql, f"{name}_rejects", "invalid", mode="replace", map={"_Reasons": "why"}),
            ],
        }
        server.call("PUT", self.path, self.pipeline)
        self.stage("1.234", "x", "2,5")

    def stage(self, *amounts):
        rows = [{"line": at, "buyer": f"Secret {at % 2}", "amount": amount} for at, amount in enumerate(amounts, 1)]
        fill(self.sql, f"{self.name}_stage", rows)

    def run(self, key=None, **options):
        return self.server.post(f"{self.path}/run", json=options, headers={"Idempotency-Key": key} if key else {})

    def counts(self):
        return [self.sql(f"SELECT count(*) FROM {self.name}{table}")[0][0] for table in ("", "_facts", "_rejects")]


def test_from_staging_to_facts_and_rejects(loader, sql, name):
    sales = Sales(loader, sql, name)
    assert loader.call("GET", sales.path) == {"name": name, **json.loads(json.dumps(sales.pipeline))}
    dry = sales.run(dry_run=True).json()
    assert sales.counts() == [0, 0, 0]
    with library.Client(str(loader.base_url)) as client:
        answer, retried = (client.pipeline(name).run(idempotency_key="tonight") for _ in range(2))
    assert answer == dry == retried
    assert (answer["rows"], answer["outcomes"]["new"], [each["rows"] for each in answer["outputs"]]) == (3, 2, [2, 1])
    assert sql(f"SELECT line, buyer_sk, amount FROM {name}_facts ORDER BY id") == [(1, 1, 1234), (3, 1, 2.5)]
    assert sql(f"SELECT * FROM {name}_rejects") == [(2, "x", "amount: type")]
    assert loader.call("GET", f"/v1/indexes/{name}/rows/1")["name"] == "Secret 1"
    assert sales.run().is_success and sales.counts() == [1, 4, 1]
    sales.stage()
    assert "empty" in refusal(sales.run(), 409)
    assert sales.run(force=True).is_success and sales.counts() == [1, 4, 0]


def test_a_run_that_fails_writes_nothing(loader, sql, name):
    sales = Sales(loader, sql, name)
    sql(f"INSERT INTO {name}_rejects (line) VALUES (1), (2)")
    sales.stage("x", *["1"] * 35, "-1", "1", "-2")
    detail = refusal(sales.run("tonight"), 422)
    assert "Row 37 cannot be written" in detail and f"{name}_facts" in detail and "Secret" not in detail
    assert "takes no rows" in refusal(sales.run(rows=[]), 422)
    loader.call("PUT", sales.path, sales.pipeline | {"outputs": sales.pipeline["outputs"][:1]})
    assert "Row 1 is `invalid` (1 in all), and no output" in refusal(sales.run(), 422)
    assert sales.counts() == [0, 0, 2] and loader.call("GET", f"/v1/indexes/{name}")["rows"] == 0
    loader.call("PUT", sales.path, sales.pipeline | {"outputs": sales.pipeline["outputs"][:1], "discard": ["invalid"]})
    sales.stage("x", "1")
    assert sales.run("tonight").is_success and sales.counts() == [1, 1, 2]


def test_a_row_that_is_refused_at_the_commit_is_named(loader, urls, name):
    with Session(urls["postgresql"]) as sql:
        sql(
            f"CREATE TABLE {name}_shop (code text PRIMARY KEY)",
            f"INSERT INTO {name}_shop VALUES ('a'), ('Secret')",
            f'CREATE TABLE {name} (sk {KEYS["postgresql"]}, "No" int, code text REFERENCES {name}_shop '
            "INITIALLY DEFERRED, held boolean, UNIQUE (held, code) INITIALLY DEFERRED)",
        )
        follow(loader, sql, name, columns=["code"])
        merge = {"index": name, "on": ["No"], "overwrite": ["code"], "valid": {"current": "held"}}
        loader.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"merge": merge}]})

        def run(*codes):
            rows = [{"No": at, "code": code} for at, code in enumerate(codes)]
            return loader.post(f"/v1/pipelines/{name}/run", json={"rows": rows})

        details = [refusal(run("a", "Secret (2), b", None), 422), refusal(run("Secret", "Secret", "a"), 422)]
        assert run("a", "Secret").is_success
        details.append(refusal(run("a", "Secret 2"), 422))
        assert all("Row 2 cannot be written" in each and name in each and "Secret" not in each for each in details)
        assert sql(f"SELECT code FROM {name} ORDER BY sk") == [("a",), ("Secret",)]


def test_a_load_leaves_no_row_that_refers_to_nothing(loader, sql, name):
    sql(
        f"CREATE TABLE {name}_shop (code int PRIMARY KEY)",
        f"INSERT INTO {name}_shop VALUES (1)",
        f"CREATE TABLE {name} (code int, FOREIGN KEY (code) REFERENCES {name}_shop (code))",
    )

    def run(table, mode, *codes):
        outputs = [output(sql, table, "new", mode=mode)]
        loader.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"validate": {"min_rows": 1}}], "outputs": outputs})
        return loader.post(f"/v1/pipelines/{name}/run", json={"rows": [{"code": code} for code in codes]})

    assert "Row 2 cannot be written" in refusal(run(name, "append", 1, 2, 1), 422)
    assert run(name, "append", 1).is_success
    assert "refuses to be emptied" in refusal(run(f"{name}_shop", "replace", 2), 422)
    assert sql(f"SELECT * FROM {name}") == sql(f"SELECT * FROM {name}_shop") == [(1,)]


def test_sqlites_deferred_and_faulty_references_are_refused(loader, urls, name):
    with Session(urls["sqlite"]) as sql:
        sql(f"CREATE TABLE {name}_shop (code int PRIMARY KEY, town int)")
        for column, cause in (("code", "at the commit"), ("town", "foreign key mismatch")):
            table = f"{name}_{column}"
            sql(f"CREATE TABLE {table} (code int REFERENCES {name}_shop ({column}) DEFERRABLE INITIALLY DEFERRED)")
            load = {"steps": [{"validate": {"min_rows": 1}}], "outputs": [output(sql, table, "new")]}
            loader.call("PUT", f"/v1/pipelines/{name}", load)
            assert cause in refusal(loader.post(f"/v1/pipelines/{name}/run", json={"rows": [{"code": 1}]}), 422)
            assert sql(f"SELECT * FROM {table}") == []


def test_what_is_refused_when_it_is_defined(loader, urls, name):
    def refused(**fields):
        return refusal(loader.put(f"/v1/pipelines/{name}_other", json=sales.pipeline | fields), 422)

    with Session(urls["sqlite"]) as sql, Session(urls["postgresql"]) as other:
        sales = Sales(loader, sql, name)
        for each in (sql, other):
            each(f"CREATE TABLE kept_{name} (line int PRIMARY KEY)")
    assert "one transaction" in refused(outputs=[output(other, f"kept_{name}", "new")])
    loader.load(f"{name}_pushed", [], columns=["buyer"])
    assert "pushed rows" in refused(steps=[{"merge": {"index": f"{name}_pushed", "on": ["buyer"]}}])
    assert "connections.sqlite.change" in refused(outputs=[output(sql, f"kept_{name}", "new", mode="replace")])
    follow(loader, sql, f"kept_{name}", columns=["line"])
    assert "connections.sqlite.change" in refused(steps=[{"merge": {"index": f"kept_{name}", "on": ["line"]}}])
    assert "two ways" in refused(outputs=[output(sql, name, "new")])
    assert "'mode'" in refused(outputs=[{"connection": "sqlite", "table": name, "only": ["new"]}]).replace(".m", "'m")
    assert "no column 'price'" in refused(steps=[{"dedupe": {"on": ["price"]}}])
    assert "no query" in refused(input={"connection": "sqlite", "query": "SELECT 1"})
    assert "cannot be attached" in refused(steps=[{"attach": {"pipeline": name, "as": "k"}}])


def test_values_arrive_as_they_were(loader, urls, name):
    """By COPY, and by the statement for what COPY cannot read."""
    texts = ["", " ", 'a,"b"\r\n', "\\.", "\\N", "'); DROP TABLE x; --", "\ufeffZoë 😀", None]
    with Session(urls["postgresql"]) as sql:
        for table, more in ((name, ""), (f"{name}_odd", ", tags int[], raw bytea, cost money")):
            columns = f'n int, "t""%s" text, at timestamptz, day date, exact numeric, doc jsonb{more}'
            sql(f"CREATE TABLE {table} ({columns})", f"CREATE TABLE {table}_copy ({columns})")
            rest = "'2024-01-31 10:00+02', 'infinity', 1e-30, '{\"a\": [1]}'" + ", '{1,2}', '\\xff00', 1.5" * bool(more)
            sql.wait(sql.raw.executemany(f"INSERT INTO {table} VALUES ($1, $2, {rest})", list(enumerate(texts))))
            pipeline = {"input": {"connection": "postgresql", "table": table}, "steps": [{"dedupe": {"on": ["n"]}}]}
            loader.call("PUT", f"/v1/pipelines/{name}", pipeline | {"outputs": [output(sql, f"{table}_copy", "new")]})
            loader.call("POST", f"/v1/pipelines/{name}/run", {})
            assert sql(f"SELECT * FROM {table}_copy ORDER BY n") == sql(f"SELECT * FROM {table} ORDER BY n")


def test_a_query_of_another_database_and_the_command_line(loader, urls, name, tmp_path):
    with Session(urls["sqlite"]) as sql:
        sql(f"CREATE TABLE {name} (n int, twice int)")
        pipeline = {"steps": [{"derive": {"twice": {"multiply": ["n", 2]}}}], "outputs": [output(sql, name, "new")]}
        served, local = (pipeline | {"input": {"connection": each, "query": "few"}} for each in ("postgresql", "mysql"))
        loader.call("PUT", f"/v1/pipelines/{name}", served)
        loader.call("POST", f"/v1/pipelines/{name}/run", {})
        (tmp_path / "load.json").write_text(json.dumps(local))
        run = likewise("run", "load.json", cwd=tmp_path, env=connections(urls))
        assert f"{name}: 1 row" in run.stderr and json.loads(run.stdout)["rows"] == 1
        assert sql(f"SELECT * FROM {name}") == [(21, 42)] * 2


def test_the_command_appends_once_for_a_key(urls, name, tmp_path):
    def run(text="n\n1\n", **more):
        arguments = "run", "load.json", "-", "--idempotency-key", "tonight", "--data-dir", "data"
        return likewise(*arguments, input=text, cwd=tmp_path, env=connections(urls) | more)

    with Session(urls["postgresql"]) as sql:
        sql(f"CREATE TABLE {name} (n int)")
        pipeline = {"steps": [{"dedupe": {"on": ["n"]}}], "outputs": [output(sql, name, "new")]}
        (tmp_path / "load.json").write_text(json.dumps(pipeline))
        assert "not an integer" in run("n\nx\n").stderr
        # The job and its receipt are stored, and the load is committed, before the job's end.
        (counter := tmp_path / "kill-after").write_text("2")
        killed = run(KILL_AFTER=str(counter), PYTHONPATH=os.pathsep.join([str(ROOT / "tests/killer"), SOURCES]))
        assert killed.returncode < 0 and sql(f"SELECT n FROM {name}") == [(1,)]
        retried = run()
        assert "earlier run" in retried.stderr and retried.stdout.splitlines()[1].startswith("1,new")
        assert "Use a new key" in run("n\n2\n").stderr
        assert sql(f"SELECT n FROM {name}") == [(1,)]


def test_a_killed_run_is_there_once_after_a_retry(urls, name, tmp_path):
    """One kill meets two runs while they write, one within its commit, and one just after it."""
    variables, counter = connections(urls), tmp_path / "kill-after"
    killer = {"KILL_AFTER": str(counter), "PYTHONPATH": os.pathsep.join([str(ROOT / "tests/killer"), SOURCES])}
    with ExitStack() as stack:
        sessions = [
            stack.enter_context(Session(urls[each])) for each in ("postgresql", "mysql", "postgresql", "sqlite")
        ]
        postgres, mysql, *_ = sessions
        with serve(tmp_path, **variables, **killer) as server, ThreadPoolExecutor(4) as pool:
            loads = [Sales(server, sql, f"{name}_{at}") for at, sql in enumerate(sessions)]
            twins = server.load(name, [{"id": at, "buyer": "Secret 1"} for at in (1, 2)], key="id", columns=["buyer"])
            steps = [{"fuzzy_lookup": {"index": name, "queue": True, "on_review": "continue"}}]
            server.call("PUT", loads[3].path, loads[3].pipeline | {"steps": steps + loads[3].pipeline["steps"]})
            postgres(
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
                f"'BEGIN LOCK {name}_0_facts; RETURN NULL; END'",
                f"CREATE CONSTRAINT TRIGGER waits AFTER INSERT ON {name}_2_rejects INITIALLY DEFERRED "
                f"FOR EACH ROW EXECUTE FUNCTION {name}()",
                "BEGIN",
                f"LOCK {name}_0_facts IN SHARE MODE",
            )
            mysql("BEGIN", f"SELECT * FROM {name}_1_facts FOR UPDATE")
            runs = [pool.submit(sales.run, "tonight") for sales in loads[:3]]
            eventually(lambda: postgres("SELECT count(*) FROM pg_locks WHERE NOT granted") == [(2,)])
            eventually(
                lambda: mysql(f"SELECT 1 FROM information_schema.processlist WHERE info LIKE 'INSERT%{name}_1_f%'")
            )
            # The job, the table of runs, the index's progress, the receipt, and the load itself.
            counter.write_text(str(5 - len(sessions[3]("SELECT 1 FROM sqlite_master WHERE name = 'likewise_runs'"))))
            for run in [*runs, pool.submit(loads[3].run, "tonight")]:
                assert isinstance(run.exception(), httpx.TransportError)
        postgres("COMMIT"), mysql("COMMIT")
        # This waits for the commit that was under way.
        postgres("BEGIN", f"LOCK {name}_2_facts", "COMMIT")
        assert [sales.counts() for sales in loads] == [[0, 0, 0], [0, 0, 0], [1, 2, 1], [1, 2, 1]]
        with serve(tmp_path, **variables) as server:
            for sales in loads:
                sales.server = server
                assert [each["rows"] for each in sales.run("tonight").json()["outputs"]] == [2, 1]
                assert sales.counts() == [1, 2, 1]
            # The kill came before the doubtful rows were queued.
            waiting = {item["row"]["buyer"]: item["seen"] for item in server.call("GET", f"{twins}/reviews")["reviews"]}
            assert waiting["Secret 1"] == 2
