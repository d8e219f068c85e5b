"""Starts the container: gives the volume the image's compiled kernels, then becomes `likewise`.

The kernels cannot be used where they are. Their cache must be writable, since another processor needs its own.
"""

import os
import shutil
import sys
from pathlib import Path

SEED = Path(sys.prefix) / "kernels"


def seed(cache: Path) -> None:
    """Copy once for each image, so that kernels compiled later for this processor are kept."""
    build, copied = (Path(sys.prefix) / "build-id").read_text(), cache / "build-id"
    if not copied.exists() or copied.read_text() != build:
        shutil.copytree(SEED, cache, dirs_exist_ok=True)
        copied.write_text(build)


if __name__ == "__main__":
    try:
        Path(os.environ["TMPDIR"]).mkdir(mode=0o700, exist_ok=True)
        seed(Path(os.environ["LIKEWISE_CACHE_DIR"]))
    except OSError as error:
        sys.exit(f"{error}\nLikewise needs a volume at /data that user {os.getuid()} can write to.")
    os.execvp("likewise", ["likewise", *sys.argv[1:]])
