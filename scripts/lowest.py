"""Some tests, with each library at the lowest version that pyproject.toml allows. Arguments go to pytest.

The kernels have to be compiled anew for that, so they also get their bounds checked.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_FOR_THE_TESTS = ["babel", "duckdb", "faker", "openpyxl", "pandas", "phonenumbers", "polars", "pytest"]
_FOR_THE_TESTS += ["xlsxwriter", "xlwt"]
_TESTS = [
    "tests/test_formats.py",
    "tests/test_http_lookups.py",
    "tests/test_pipelines.py",
    "tests/test_reconcile.py",
    "tests/test_released_data.py",
    "tests/test_monitoring.py::test_any_worker_gives_the_totals_of_all_even_after_one_is_killed",
    "tests/test_sources.py::test_an_index_follows_by_itself",
    "tests/test_python.py::test_each_kind_of_table_gets_the_servers_answer",
    "tests/test_openapi.py::test_the_docs_page_needs_nothing_from_elsewhere",
    "tests/test_saved_files.py::test_xls_and_ods_are_read_and_codes_keep_their_zeros",
    "tests/test_saved_files.py::test_int96_keeps_its_years_and_its_nanoseconds",
    "tests/engine",
    "tests/test_cases.py",
    "tests/test_kinds.py",
    "--ignore=tests/engine/test_network.py",
    "--ignore=tests/engine/test_compiling.py",
    "--deselect=tests/test_pipelines.py::test_the_benchmark_runs",
]
"""Between them they use every library and every kernel."""


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="likewise-lowest-") as folder:
        venv = Path(folder, "venv")
        python, uv = (
            venv / ("Scripts" if os.name == "nt" else "bin") / "python",
            [sys.executable, "-m", "uv", "--quiet"],
        )
        install = [*uv, "pip", "install", "--system-certs", "--python", str(venv)]
        commands = [
            [*uv, "venv", "--python", sys.executable, str(venv)],
            [*install, "--resolution", "lowest-direct", "--requirements", "pyproject.toml"],
            # This leaves the versions of what is installed.
            [*install, *_FOR_THE_TESTS],
            [str(python), "-m", "pytest", "-p", "no:cacheprovider", *(sys.argv[1:] or _TESTS)],
        ]
        # Kernels that another version of numba compiles would replace those in the usual cache.
        variables = os.environ | {"LIKEWISE_CACHE_DIR": str(Path(folder, "kernels")), "NUMBA_BOUNDSCHECK": "1"}
        return any(subprocess.call(command, cwd=ROOT, env=variables) for command in commands)


if __name__ == "__main__":
    sys.exit(main())
