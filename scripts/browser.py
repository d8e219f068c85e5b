"""The browser that the console's tests drive, installed first if it is missing."""

import shutil
import sys

from scripts.packages import apt_install

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def _find() -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


def chromium() -> str:
    if not _find():
        apt_install(["chromium"])
    program = _find()
    if program is None:
        raise RuntimeError("Chromium could not be installed. Put `chromium` or `google-chrome` on the PATH.")
    return program


if __name__ == "__main__":
    try:
        chromium()
    except RuntimeError as error:
        print(f"{error} The console's tests will fail.", file=sys.stderr)
