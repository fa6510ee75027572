"""The ops that Tenon registers: defined as in TensorFlow, all tested, and none missing."""

import json

import pytest
from harness import answers, check
from harness.isolation import isolated


@pytest.fixture(scope="module")
def registered(tmp_path_factory):
    """By op, how its definition differs from TensorFlow's."""
    (op_list,) = isolated(lambda _: check.tenon().op_list(), [None])
    assert isinstance(op_list, bytes), op_list
    path = tmp_path_factory.mktemp("ops") / "op_list.pb"
    path.write_bytes(op_list)
    differences = json.loads(answers.run_with_tensorflow("op_definitions", path))
    return {op: lines for op, lines in differences.items() if not op.startswith(check.TABLE_OPS)}


def require_none(problem, items):
    if items:
        pytest.fail(f"{len(items)} {problem}: {' '.join(sorted(items))}", pytrace=False)


def test_definitions_are_tensorflows(registered):
    unlike = ["\n  ".join([f"\n{op}", *lines]) for op, lines in registered.items() if lines]
    require_none("definitions differ", unlike)


def test_every_op_has_a_case(registered, all_cases):
    recorded = (answers.load(case.key) for case in all_cases)
    passing = (each for each in recorded if not isinstance(each, str) and not each.is_rejected)
    tested = {op for answer in passing for op in answer.ops}
    require_none("ops have no case that TensorFlow accepts", set(registered) - tested)


def test_every_listed_op_is_registered(registered, shared):
    listed = set((shared / "specs/ops.txt").read_text().split())
    require_none("ops are missing", listed - set(registered))
