"""The browser that the console's tests drive, installed first if it is missing."""

import shutil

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
