"""The Java that Spark's tests run on, installed first if it is missing."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from scripts.packages import apt_install

_VERSIONS = (17, 21)
"""Those that every release of Spark 4 runs on."""


def _find() -> Path | None:
    default = shutil.which("java")
    for program in [*([Path(default)] if default else []), *sorted(Path("/usr/lib/jvm").glob("*/bin/java"))]:
        said = subprocess.run([program, "-XshowSettings:properties", "-version"], capture_output=True, text=True).stderr
        version, home = (re.search(rf"java\.{name} = (.*)", said) for name in ("specification.version", "home"))
        if version and home and version[1] in map(str, _VERSIONS):
            return Path(home[1])
    return None


def java_home() -> Path:
    # Each release of Debian or Ubuntu has only some versions.
    if not _find():
        any(apt_install([f"openjdk-{version}-jre-headless"]) for version in _VERSIONS)
    home = _find()
    if home is None:
        raise RuntimeError("Java could not be installed. Put Java 17 or 21 on the PATH.")
    return home


if __name__ == "__main__":
    try:
        java_home()
    except RuntimeError as error:
        print(f"{error} Spark's tests will fail.", file=sys.stderr)
