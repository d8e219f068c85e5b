"""Installing the system's packages that tests need."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def apt_install(packages: Sequence[str]) -> bool:
    """Whether that was possible, as on Debian and Ubuntu."""
    apt = [*([] if IS_ROOT else ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if not shutil.which("apt-get") or not shutil.which(apt[0]):
        return False
    print(f"Installing {', '.join(packages)}", file=sys.stderr)
    subprocess.call([*apt, "update"], stdout=sys.stderr)
    return not subprocess.call([*apt, "install", "-y", "--no-install-recommends", *packages], stdout=sys.stderr)
