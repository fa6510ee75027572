"""Bazel keeps the core's layers apart. This does the same for the Python package's."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "tenon"
UPWARDS = ["_messages", "_core", "_graph", "_ops", "_train", "_embedding", "_export", "_distribute"]


def test_modules_import_only_their_own_layer_and_those_below():
    assert {path.parent.name for path in PACKAGE.glob("_*/__init__.py")} == set(UPWARDS)
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {imported}"
        for height, layer in enumerate(UPWARDS)
        for path in (PACKAGE / layer).rglob("*.py")
        for imported in re.findall(r"^(?:from|import) tenon\.(\w+)", path.read_text(), re.MULTILINE)
        if imported in UPWARDS[height + 1 :]
    ]
    assert wrong == []
