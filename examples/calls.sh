# The three calls that every example makes. URL says where the service is.
URL=${URL:-http://localhost:8000}

call() {
    method=$1 path=$2 type=$3 file=$4
    curl -sS --fail-with-body -X "$method" "$URL/v1/$path" -H "Content-Type: $type" --data-binary "@$file"
}

# load NAME: the index example-NAME, from NAME.index.json and NAME.csv.
load() {
    call PUT "indexes/example-$1" application/json "$1.index.json" >/dev/null
    call PUT "indexes/example-$1/rows" text/csv "$1.csv" >/dev/null
}

# run NAME FILE [OPTIONS]: the pipeline in NAME.pipeline.json, on a CSV file.
run() {
    call PUT "pipelines/example-$1" application/json "$1.pipeline.json" >/dev/null
    call POST "pipelines/example-$1/run?${3:-}" text/csv "$2"
}
