"""Rewrites c_api/exports.txt, the list of the library's symbols, from the headers."""

import re
from pathlib import Path

C_API = Path(__file__).resolve().parents[1] / "c_api"
LIST = C_API / "exports.txt"
HEADING = """\
# Every function that the library exports. Programs depend on each, so none may ever go.
# After declaring a new one, run: python tools/exports.py
"""


def declared() -> set[str]:
    headers = "".join(path.read_text() for path in (C_API / "include").rglob("*.h"))
    return set(re.findall(r"^TF_CAPI_EXPORT [^(]*?(\w+)\(", headers, re.MULTILINE))


def listed() -> set[str]:
    return {line for line in LIST.read_text().splitlines() if not line.startswith("#")}


if __name__ == "__main__":
    LIST.write_text(HEADING + "".join(f"{name}\n" for name in sorted(declared())))
