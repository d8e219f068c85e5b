"""Windows' Python under Wine, for the tests in tests/slow/test_windows.py. It is set up first if it is missing."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

from scripts.packages import apt_install

FOLDER = platformdirs.user_cache_path("likewise-wine")
PYTHON = FOLDER / "python" / "python.exe"
_LINKER = "x86_64-w64-mingw32-ld"


def environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LIKEWISE_", "PYTHON"))}
    # Wine's own C runtime lacks functions that NumPy calls. conda-forge's Python brings Microsoft's.
    return kept | {"WINEPREFIX": str(FOLDER / "prefix"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "ucrtbase=n,b"}


def set_up() -> None:
    if not (shutil.which("wine") and shutil.which(_LINKER)):
        apt_install(["wine", "wine64", "binutils-mingw-w64-x86-64"])
    if missing := [program for program in ("wine", _LINKER, "micromamba") if not shutil.which(program)]:
        raise RuntimeError(f"Put {' and '.join(missing)} on the PATH.")
    if not PYTHON.exists():
        place = ["--prefix", str(PYTHON.parent), "--platform", "win-64", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", "--yes", "--quiet", *place, "python=3.11"], check=True)
    if not (library := PYTHON.with_name("bcryptprimitives.dll")).exists():
        _forward_random_numbers(library)
    if not (FOLDER / "prefix").exists():
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=environment(), check=True, stderr=subprocess.DEVNULL)


def _forward_random_numbers(library: Path) -> None:
    """Extensions in Rust call ProcessPrng, which Wine 8 lacks. An older function of Windows does the same."""
    with tempfile.TemporaryDirectory() as scratch:
        exports = Path(scratch, "exports.def")
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        subprocess.run([_LINKER, "--shared", "--entry", "0", "-o", library, exports], check=True)


if __name__ == "__main__":
    try:
        set_up()
    except (RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"Wine could not be set up. {error}")
