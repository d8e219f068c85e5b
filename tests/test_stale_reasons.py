"""What a key with `indexes` learns from a source that cannot be followed."""

import sqlite3
from contextlib import closing

from servers import refusal, serve

KEYS = '[{"key": "all", "role": "admin"}, {"key": "own", "role": "admin", "indexes": ["gone", "query", "column"]}]'
SOURCES = {
    "gone": {"connection": "old", "table": "staff"},
    "query": {"connection": "shop", "query": "old"},
    "column": {"connection": "shop", "table": "staff"},
}


def test_other_connections_queries_and_columns_are_named_only_to_an_admin_of_all(tmp_path):
    config, url = tmp_path / "likewise.toml", '"sqlite:///shop.db"'
    kept = f'[connections]\nhidden.url = {url}\nshop.url = {url}\nshop.queries.hidden = "select 1"\n'
    config.write_text(f'{kept}old.url = {url}\nshop.queries.old = "select * from staff"')
    definitions = {
        f"/v1/indexes/{name}": {"key": "id", "columns": ["name"], "source": source | {"sync": "poll"}}
        for name, source in SOURCES.items()
    }
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript("CREATE TABLE staff (id, name, hidden); INSERT INTO staff VALUES (1, 'Ada', 1)")
        with serve(tmp_path, "--config", config) as server:
            for path, definition in definitions.items():
                server.call("PUT", path, definition)
        shop.execute("ALTER TABLE staff RENAME name TO surname")
    config.write_text(kept)
    with serve(tmp_path, "--config", config, LIKEWISE_API_KEYS=KEYS) as server:
        server.headers["Authorization"] = "Bearer own"
        for path, definition in definitions.items():
            changed = definition | {"columns": [{"name": "name", "weight": 2}]}
            told = [
                refusal(server.get(f"{path}/export"), 503),
                refusal(server.put(path, json=changed), 422),
                server.call("GET", path)["stale_reason"],
            ]
            assert all(" no " in text and "hidden" not in text for text in told), told
            assert "hidden" in refusal(server.put(path, json=changed, headers={"Authorization": "Bearer all"}), 422)
