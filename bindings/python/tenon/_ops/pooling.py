"""Pooling over windows of one, two and three dimensions."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.array import expand_dims, squeeze
from tenon._ops.base import DTypeLike, Name, TensorLike, one_of, op_scope
from tenon._ops.convolution import (
    FORMATS,
    as_images,
    channels_last,
    in_phases,
    is_channels_first,
    padding_attrs,
    per_axis,
    spatial_part,
)


def _pool(
    kind: str,
    spatial: int | None,
    x: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    name: Name,
) -> Tensor:
    if spatial is None:
        x = convert_to_tensor(x)
        rank = x.shape.rank or len(data_format or "")
        if rank not in (3, 4, 5):
            raise ValueError(f"the input must be known to have rank 3, 4 or 5, not shape {x.shape}")
        spatial = rank - 2
    first = is_channels_first(data_format)
    if spatial == 1:
        with op_scope(name, f"{kind}Pool1d"):
            axis, layout, ksize, strides = as_images(data_format, ksize, strides)
            if not isinstance(padding, str):
                padding = [*padding[: axis + 4], [0, 0], *padding[axis + 4 :]]
            images = _pool(kind, 2, expand_dims(x, axis), ksize, strides, padding, layout, None)
            return squeeze(images, [axis])
    if not isinstance(padding, str) and (kind, spatial) != ("Max", 2):
        raise ValueError("only max pooling of one or two dimensions takes explicit padding")
    op_type = f"{kind}Pool3D" if spatial == 3 else f"{kind}Pool"
    attrs = padding_attrs(padding)
    attrs["value" if op_type == "AvgPool" else "input"] = x
    sizes = per_axis(ksize, spatial, first, "ksize")
    if min(sizes) <= 0:
        raise ValueError(f"ksize must be positive, not {ksize}")
    result: Tensor = getattr(raw_ops, op_type)(
        ksize=sizes,
        strides=per_axis(strides, spatial, first, "strides"),
        data_format=data_format or FORMATS[spatial][0],
        name=name,
        **attrs,
    )
    return result


def max_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: Name = None,
) -> Tensor:
    """The largest element of each window in one to three dimensions."""
    return _pool("Max", None, input, ksize, strides, padding, data_format, name)


def max_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NWC",
    name: Name = None,
) -> Tensor:
    """The largest element of each window of a batch of sequences."""
    return _pool("Max", 1, input, ksize, strides, padding, data_format, name)


def max_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: Name = None,
) -> Tensor:
    """The largest element of each window of a batch of images."""
    return _pool("Max", 2, input, ksize, strides, padding, data_format, name or "MaxPool2d")


def max_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    name: Name = None,
) -> Tensor:
    """The largest element of each window of a batch of volumes."""
    return _pool("Max", 3, input, ksize, strides, padding, data_format, name)


def avg_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: Name = None,
) -> Tensor:
    """The mean of each window in one to three dimensions."""
    return _pool("Avg", None, input, ksize, strides, padding, data_format, name)


def avg_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NWC",
    name: Name = None,
) -> Tensor:
    """The mean of each window of a batch of sequences."""
    return _pool("Avg", 1, input, ksize, strides, padding, data_format, name)


def avg_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: Name = None,
) -> Tensor:
    """The mean of each window of a batch of images."""
    return _pool("Avg", 2, input, ksize, strides, padding, data_format, name or "AvgPool2D")


def avg_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    name: Name = None,
) -> Tensor:
    """The mean of each window of a batch of volumes."""
    return _pool("Avg", 3, input, ksize, strides, padding, data_format, name)


def max_pool_with_argmax(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: DTypeLike = dtypes.int64,
    include_batch_in_index: bool = False,
    name: Name = None,
) -> Any:
    """The `output` of `max_pool2d`, and the flat position `argmax` of each maximum."""
    one_of("data_format", data_format, ("NHWC",))
    return raw_ops.MaxPoolWithArgmax(
        input=input,
        ksize=per_axis(ksize, 2, False, "ksize"),
        strides=per_axis(strides, 2, False, "strides"),
        padding=padding,
        Targmax=output_dtype,
        include_batch_in_index=include_batch_in_index,
        name=name,
    )


def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """MAX or AVG pooling over windows, which may be dilated."""
    one_of("pooling_type", pooling_type, ("MAX", "AVG"))
    spatial, first, kind = len(window_shape), is_channels_first(data_format), pooling_type.title()
    one_of("the length of window_shape", spatial, (1, 2, 3))
    rates = spatial_part(per_axis(dilations, spatial, first, "dilations"), first)
    steps = spatial_part(per_axis(strides, spatial, first, "strides"), first)
    if max(rates) == 1:
        return _pool(kind, spatial, input, window_shape, steps, padding, data_format, name)
    if padding == "SAME" or max(steps) > 1:
        raise ValueError("dilated pooling needs VALID padding and strides of 1")

    def undilated(x: Tensor) -> Tensor:
        return _pool(kind, spatial, x, window_shape, 1, "VALID", None, None)

    def dilated(x: Tensor) -> Tensor:
        return in_phases(x, rates, window_shape, padding, undilated)

    with op_scope(name, f"{kind.lower()}_pool"):
        return channels_last(convert_to_tensor(input), spatial, first, dilated)
