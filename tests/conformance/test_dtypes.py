"""Every op takes each dtype that TensorFlow's CPU kernels do, whether or not a case says so."""

import dataclasses
from pathlib import Path

import pytest
from harness import answers, check
from harness.cases import content_hash
from harness.compare import TOLERANCES

FAILURES_SHOWN = 60


def retyped(source, key, op, attr, dtype):
    """`source` with the answer under `key`. Its tolerances were chosen for another dtype."""
    rtol, atol = TOLERANCES.get(dtype, (0, 0))
    case = dataclasses.replace(
        source,
        where=f"{op} with {attr}={dtype}, from {source.where}",
        rtol=source.rtol and max(source.rtol, rtol),
        atol=source.atol and max(source.atol, atol),
        steps=None,
    )
    case.key = key
    return case


def test_uncovered_dtypes_agree_with_tensorflow(all_cases):
    by_key = {case.key: case for case in all_cases}
    harness = Path(answers.__file__).parent
    code = [(harness / name).read_text() for name in ("dtype_sweep.py", "retyping.py")]
    sweep = content_hash(list(by_key), code)
    if not answers.path_of(sweep).exists():
        answers.run_with_tensorflow("dtype_sweep", sweep)
    cases = [retyped(by_key[source], *rest) for source, *rest in answers.load(sweep)]
    assert cases, "the sweep derived no case"
    if messages := [message for _, message in check.failures(cases)]:
        heading = f"{len(messages)} of {len(cases)} cases fail"
        pytest.fail("\n".join([heading, *messages[:FAILURES_SHOWN]]), pytrace=False)
