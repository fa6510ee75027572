"""What the tests in this folder share."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def output(*command: str | Path, cwd: Path | None = None, **environment: str) -> str:
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
