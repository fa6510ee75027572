"""Installs conda-forge's libtensorflow, the peer of the C API's tests, and prints its folder.

`TENON_LIBTENSORFLOW` names a folder that already has its `lib` and `include`.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGE = "libtensorflow=2.19.1=cpu*"
PREFIX = Path.home() / ".cache/tenon/libtensorflow-2.19.1"


class Unavailable(Exception):
    pass


def prefix() -> Path:
    if given := os.environ.get("TENON_LIBTENSORFLOW"):
        return Path(given)
    stamp = PREFIX / "complete"
    PREFIX.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{PREFIX}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            install()
            stamp.touch()
    return PREFIX


def install() -> None:
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if client is None:
        raise Unavailable("real libtensorflow needs micromamba, mamba or conda")
    shutil.rmtree(PREFIX, ignore_errors=True)
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    command = [client, "create", *options, "--prefix", str(PREFIX), PACKAGE]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Unavailable(f"{PACKAGE} could not be installed: {done.stderr[-500:]}")


if __name__ == "__main__":
    try:
        print(prefix())
    except Unavailable as error:
        sys.exit(str(error))
