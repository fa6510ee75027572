"""Rounding floats to the levels of a quantised range."""

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.base import DTypeLike, Name, TensorLike, known_rank


def fake_quant_with_min_max_args(
    inputs: TensorLike,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: Name = None,
) -> Tensor:
    """Rounds to one of `2 ** num_bits` levels in a fixed range. Gradients pass straight through."""
    return raw_ops.FakeQuantWithMinMaxArgs(**locals())


def fake_quant_with_min_max_vars(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: Name = None,
) -> Tensor:
    """`fake_quant_with_min_max_args` with a range that can be trained."""
    return raw_ops.FakeQuantWithMinMaxVars(**locals())


def fake_quant_with_min_max_vars_per_channel(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: Name = None,
) -> Tensor:
    """`fake_quant_with_min_max_vars` with a range for each entry of the last axis."""
    return raw_ops.FakeQuantWithMinMaxVarsPerChannel(**locals())


def quantize_and_dequantize_v2(
    input: TensorLike,
    input_min: TensorLike,
    input_max: TensorLike,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    name: Name = None,
    narrow_range: bool = False,
    axis: int | None = None,
) -> Tensor:
    """Rounds to evenly spaced levels that include zero, in the given range or the input's own."""
    if axis is not None and axis < 0:
        axis += known_rank(convert_to_tensor(input), "a negative axis")
    return raw_ops.QuantizeAndDequantizeV4(**locals())


def dequantize(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    mode: str = "MIN_COMBINED",
    name: Name = None,
    axis: int | None = None,
    narrow_range: bool = False,
    dtype: DTypeLike = dtypes.float32,
) -> Tensor:
    """The floats for which quantised integers stand in the given range."""
    if axis is not None and axis < 0:
        axis += known_rank(convert_to_tensor(input), "a negative axis")
    return raw_ops.Dequantize(**locals())
