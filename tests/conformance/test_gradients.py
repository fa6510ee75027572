"""Runs the gradient cases, and checks that the rules are TensorFlow's and are all tested."""

import pytest
from harness import gradient_cases, gradient_check
from harness.gradient_check import MISSING, RULE, STOPS

FAILURES_SHOWN = 40
# TensorFlow registers a rule for these, but it gives no gradient.
ONLY_NOMINALLY_DIFFERENTIABLE = {
    "ArgMax", "ArgMin", "Ceil", "Floor", "FloorDiv", "LoopCond", "Rint", "Round", "TruncateDiv",
}  # fmt: skip
# Their rules only raise an error.
REFUSING = {
    "Enter", "Exit", "NextIteration", "RefEnter", "RefExit", "RefNextIteration",
}  # fmt: skip


@pytest.fixture(scope="module")
def cases():
    ops = gradient_check.ops_with_rules()
    chosen = gradient_cases.gradient_cases(ops)
    gradient_cases.ask_oracle(ops, chosen)
    return chosen


def test_gradients_agree(cases):
    if messages := [message for _, message in gradient_check.failures(cases)]:
        heading = f"{len(messages)} of {len(cases)} cases fail"
        pytest.fail("\n".join([heading, *messages[:FAILURES_SHOWN]]), pytrace=False)


def test_every_rule_has_a_case(cases):
    compared = filter(gradient_check.is_compared, cases)
    tested = {op for case in compared for op in gradient_cases.load(case).ops}
    assert sorted(gradient_check.ops_with_rules() - tested - REFUSING) == []


@pytest.mark.usefixtures("cases")
def test_every_op_that_tensorflow_differentiates_has_a_rule():
    kinds, registry = gradient_check.kinds(), gradient_cases.tensorflows_registry()
    wanted = {
        op: STOPS if op in ONLY_NOMINALLY_DIFFERENTIABLE else RULE
        for op in kinds
        if registry.get(op)
    }
    assert {op: kinds[op] for op in wanted} == wanted


@pytest.mark.usefixtures("cases")
def test_gradients_stop_only_where_tensorflows_do():
    kinds, registry = gradient_check.kinds(), gradient_cases.tensorflows_registry()
    stopping = {op for op in kinds if registry.get(op) is False}
    assert sorted(op for op in stopping if kinds[op] == MISSING) == []
    declared = {op for op, kind in kinds.items() if kind == STOPS}
    assert sorted(declared - stopping - ONLY_NOMINALLY_DIFFERENTIABLE) == []
