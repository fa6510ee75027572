"""`tenon.debugging`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.debugging import *  # noqa: F403

# isort: split
from tenon._ops.arithmetic import (
    is_non_decreasing as is_non_decreasing,
    is_strictly_increasing as is_strictly_increasing,
)
from tenon._ops.elementwise import is_finite as is_finite, is_inf as is_inf, is_nan as is_nan
from tenon._ops.v1 import checks as _checks
from tenon._ops.v1.checks import (
    assert_equal as assert_equal,
    assert_greater as assert_greater,
    assert_greater_equal as assert_greater_equal,
    assert_less as assert_less,
    assert_less_equal as assert_less_equal,
    assert_near as assert_near,
    assert_negative as assert_negative,
    assert_non_negative as assert_non_negative,
    assert_non_positive as assert_non_positive,
    assert_none_equal as assert_none_equal,
    assert_positive as assert_positive,
    assert_rank as assert_rank,
    assert_rank_at_least as assert_rank_at_least,
    assert_rank_in as assert_rank_in,
    assert_scalar as assert_scalar,
)

assert_all_finite = _checks.verify_tensor_all_finite
