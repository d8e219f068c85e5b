"""Requests that Schemathesis makes up from the specification get no 500, and answers that conform to it.

For a longer search, set FUZZ_SEED and FUZZ_EXAMPLES.
"""

import os
import subprocess
import sys

import pytest
from servers import PATIENCE, serve

SEED, EXAMPLES = os.environ.get("FUZZ_SEED", "1"), os.environ.get("FUZZ_EXAMPLES", "5")
# Real names take a request past the 404.
NAMED = """
[parameters]
"path.name" = "customers"
"path.pipeline" = "customers"
"path.connection" = "demo"
"""
RUNS = {
    "any names": ("", "--phases=fuzzing"),
    "real names": (NAMED, "--phases=coverage,fuzzing", "--exclude-operation-id=delete_index"),
    "as jobs": (NAMED, "--phases=examples", "--exclude-method=DELETE", "--header=Prefer: respond-async"),
}


@pytest.mark.parametrize("run", RUNS)
def test_made_up_requests(tmp_path, run):
    settings, *arguments = RUNS[run]
    (tmp_path / "schemathesis.toml").write_text(settings)
    with serve(tmp_path, "--demo", LIKEWISE_API_KEY="key", LIKEWISE_LIMITS_QUEUED_JOBS="10000") as server:
        server.headers["Authorization"] = "Bearer key"
        server.call("PUT", "/v1/pipelines/customers", {"steps": [{"fuzzy_lookup": {"index": "customers"}}]})
        arguments += [f"--seed={SEED}", f"--max-examples={EXAMPLES}", "--header=Authorization: Bearer key"]
        # A schema cannot say which columns an index has, and options such as `"fresh": 0` are read leniently.
        arguments += ["--exclude-checks=positive_data_acceptance,negative_data_rejection"]
        arguments += ["--suppress-health-check=all", "--warnings=off", "--no-shrink", "--no-color"]
        result = subprocess.run(
            [sys.executable, "-m", "schemathesis.cli", "run", f"{server.base_url}/openapi.json", *arguments],
            cwd=tmp_path,
            env=os.environ | {"no_proxy": "127.0.0.1"},
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        assert result.returncode == 0 and " passed" in result.stdout, result.stdout + result.stderr
        assert [line for line in server.log.splitlines() if '"level": "ERROR"' in line] == []
