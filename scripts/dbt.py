"""The dbt that a slow test and a benchmark compare with. Its many pinned libraries get an environment of their own."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import platformdirs

_PACKAGES = ("dbt-core>=1.10,<1.11", "dbt-postgres>=1.9,<1.10")
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
"""The variables that keep it from reporting its use."""


def dbt_program() -> Path:
    """The one on the PATH, or one that is installed first."""
    folder = Path(platformdirs.user_cache_dir("likewise-dbt"))
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if found := shutil.which("dbt") or shutil.which("dbt", path=programs):
        return Path(found)
    print(f"Installing dbt into {folder}", file=sys.stderr)
    venv.create(folder, clear=True, symlinks=os.name != "nt")
    install = ["uv", "pip", "install", "--quiet", "--python", str(folder), *_PACKAGES]
    subprocess.run([sys.executable, "-m", *install], check=True)
    return programs / "dbt"
