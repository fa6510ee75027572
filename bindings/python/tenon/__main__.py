"""Runs the `tenon` command that the package carries."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin/tenon", ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
