"""The browsers that the console's tests drive, installed first if they are missing."""

import shutil
import sys

from scripts.packages import apt_install

_PROGRAMS = {
    "chromium": (
        "chromium",
        "chromium-browser",
        "google-chrome",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    ),
    "firefox": ("firefox-esr", "firefox", "/Applications/Firefox.app/Contents/MacOS/firefox"),
}
"""The first of each is also its package in Debian."""


def _find(browser: str) -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS[browser])), None)


def program_of(browser: str) -> str:
    if not _find(browser):
        apt_install(_PROGRAMS[browser][:1])
    program = _find(browser)
    if program is None:
        raise RuntimeError(f"{browser.title()} could not be installed. Put `{browser}` on the PATH.")
    return program


if __name__ == "__main__":
    for name in _PROGRAMS:
        try:
            program_of(name)
        except RuntimeError as error:
            print(f"{error} The console's tests will fail.", file=sys.stderr)
