"""Runs the files in cases/: one test for each op or graph function."""

import pytest
from harness import check
from harness.cases import families, load_family

FAILURES_SHOWN = 5


def groups():
    for family in families():
        by_name = {}
        for case in load_family(family):
            by_name.setdefault(case.name, []).append(case)
        for name, cases in by_name.items():
            yield pytest.param(cases, id=f"{family}-{name}")


@pytest.mark.usefixtures("all_cases")
@pytest.mark.parametrize("cases", list(groups()))
def test_agrees_with_tensorflow(cases):
    if messages := [message for _, message in check.failures(cases)]:
        heading = f"{len(messages)} of {len(cases)} cases fail"
        pytest.fail("\n".join([heading, *messages[:FAILURES_SHOWN]]), pytrace=False)
