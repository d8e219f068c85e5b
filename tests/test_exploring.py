"""What a file or a connection holds."""

from databases import Session
from servers import CSV, refusal, serve


def test_a_connection_shows_only_the_tables_that_its_settings_allow(postgres, tmp_path):
    with Session(postgres.url()) as sql:
        sql("CREATE SCHEMA browsed")
        sql('CREATE TABLE browsed."dim.a/b" (no int PRIMARY KEY, name text)')
        sql("CREATE VIEW browsed.dim_view AS SELECT 1 AS one")
        sql("CREATE TABLE browsed.salaries (no int)")
    settings = {"LIKEWISE_CONNECTIONS_DW_URL": postgres.url(), "LIKEWISE_CONNECTIONS_DW_TABLES": "browsed.dim*"}
    with serve(tmp_path, **settings) as server:
        assert server.call("GET", "/v1/connections") == {"connections": ["dw"]}
        path = "/v1/connections/dw/tables"
        odd, view = server.call("GET", path)["tables"]
        assert view == "browsed.dim_view"
        assert server.call("GET", f"{path}/{odd}") == {"columns": ["no", "name"], "primary_key": ["no"]}
        assert "connections.dw.tables" in refusal(server.get(f"{path}/browsed.salaries"), 422)


def test_a_preview_says_which_columns_could_be_keys(server):
    answer = server.call("POST", "/v1/preview", content="Title\na,b,c\n1,x,\n2, x,y\n", headers=CSV)
    assert (answer["rows"], answer["columns"][2]["examples"]) == (2, ["y"])
    assert {column["name"]: column["unique"] for column in answer["columns"]} == {"a": True, "b": False, "c": False}
