"""`tenon.debugging`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.debugging import *  # noqa: F403

# isort: split
from tenon._ops.v1.checks import assert_equal as assert_equal
from tenon._ops.v1.checks import assert_greater as assert_greater
from tenon._ops.v1.checks import assert_greater_equal as assert_greater_equal
from tenon._ops.v1.checks import assert_less as assert_less
from tenon._ops.v1.checks import assert_less_equal as assert_less_equal
from tenon._ops.v1.checks import assert_near as assert_near
from tenon._ops.v1.checks import assert_negative as assert_negative
from tenon._ops.v1.checks import assert_non_negative as assert_non_negative
from tenon._ops.v1.checks import assert_non_positive as assert_non_positive
from tenon._ops.v1.checks import assert_none_equal as assert_none_equal
from tenon._ops.v1.checks import assert_positive as assert_positive
from tenon._ops.v1.checks import assert_rank as assert_rank
from tenon._ops.v1.checks import assert_rank_at_least as assert_rank_at_least
from tenon._ops.v1.checks import assert_rank_in as assert_rank_in
from tenon._ops.v1.checks import assert_scalar as assert_scalar
from tenon._ops.elementwise import is_finite as is_finite
from tenon._ops.elementwise import is_inf as is_inf
from tenon._ops.elementwise import is_nan as is_nan
from tenon._ops.arithmetic import is_non_decreasing as is_non_decreasing
from tenon._ops.arithmetic import is_strictly_increasing as is_strictly_increasing
from tenon._ops.v1 import checks as _checks

assert_all_finite = _checks.verify_tensor_all_finite
