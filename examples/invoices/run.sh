#!/bin/sh
# Makes a warehouse in a temporary folder, serves it, loads it, and prints the facts and rejects.
set -eu
cd "$(dirname "$0")"
PATH=$PATH:$PWD/../../.venv/bin
work=$(mktemp -d)
trap 'kill ${server:-} 2>/dev/null; wait; rm -rf "$work"' EXIT

python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())' "$work/warehouse.db" <warehouse.sql
cp likewise.toml "$work"
: >"$work/log"
likewise serve --port 0 --config "$work/likewise.toml" --data-dir "$work/data" >>"$work/log" 2>&1 &
server=$!
until URL=$(grep -o -m 1 'http://127.0.0.1:[0-9]*' "$work/log"); do
    kill -0 $server || { cat "$work/log" >&2; exit 1; }
    sleep 1
done
. ../calls.sh

for name in dates products buyers; do
    call PUT "indexes/example-$name" application/json "$name.index.json" >/dev/null
    call PUT "pipelines/example-$name" application/json "$name.pipeline.json" >/dev/null
done
call PUT pipelines/example-sales application/json sales.pipeline.json >/dev/null

# The nightly load is this one call.
curl -sS --fail-with-body -X POST "$URL/v1/pipelines/example-sales/run" -H 'Idempotency-Key: 2026-03-04' -w '\n'

python3 - "$work/warehouse.db" <<'END'
import csv, sqlite3, sys
for table in ("fctSales", "rejects"):
    rows = sqlite3.connect(sys.argv[1]).execute(f"SELECT * FROM {table}")
    csv.writer(sys.stdout, lineterminator="\n").writerows([[], [column[0] for column in rows.description], *rows])
END
