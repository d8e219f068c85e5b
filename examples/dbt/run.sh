#!/bin/sh
# dbt stages the rows, Likewise keeps the dimension, and dbt builds on that.
# It needs PGUSER, PGPASSWORD and PGDATABASE, and a service whose connection `dw` may write and change dim_customer there.
set -eu
cd "$(dirname "$0")"
. ../calls.sh

dbt build --select +stg_customers
call PUT indexes/example-dimension application/json dimension.index.json >/dev/null
call PUT pipelines/example-dimension application/json dimension.pipeline.json >/dev/null
curl -sS --fail-with-body -X POST "$URL/v1/pipelines/example-dimension/run" -w '\n'
dbt build --select source:likewise+
