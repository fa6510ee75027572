"""Convolutions of one, two and three dimensions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenon import raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.array import expand_dims, reshape, squeeze, transpose
from tenon._ops.base import (
    Name,
    TensorLike,
    convert_together,
    dim_of,
    dims_of,
    join_shapes,
    one_of,
    op_scope,
    static_ints,
    static_value,
    with_shape,
)
from tenon._ops.creation import shape_tensor

FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def is_channels_first(data_format: str | None) -> bool:
    return data_format is not None and data_format.startswith("NC")


def per_axis(value: Any, spatial: int, channels_first: bool, what: str) -> list[int]:
    """Strides, sizes or rates for every axis, from one number or one per spatial axis."""
    if value is None:
        value = 1
    if isinstance(value, int | np.integer):
        values = [int(value)] * spatial
    else:
        values = [int(each) for each in value]
        if len(values) == spatial + 2:
            return values
        if len(values) == 1:
            values *= spatial
        if len(values) != spatial:
            raise ValueError(f"{what} must have 1, {spatial} or {spatial + 2} entries, not {value}")
    return [1, 1, *values] if channels_first else [1, *values, 1]


def spatial_part(values: list[int], channels_first: bool) -> list[int]:
    return values[2:] if channels_first else values[1:-1]


def padding_attrs(padding: Any) -> dict[str, Any]:
    """The attributes for "SAME", "VALID" or a list with a pair of sizes for every axis."""
    if isinstance(padding, str):
        if padding == "EXPLICIT":
            raise ValueError("for explicit padding, give the list of sizes as padding")
        return {"padding": padding}
    pairs = list(padding)
    if len(pairs) != 4 or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
        raise ValueError(f"padding must be 'SAME', 'VALID' or four pairs of sizes, not {padding}")
    return {"padding": "EXPLICIT", "explicit_paddings": [size for p in pairs for size in p]}


def window_attrs(
    spatial: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    first = is_channels_first(data_format)
    return {
        "strides": per_axis(strides, spatial, first, "strides"),
        "dilations": per_axis(dilations, spatial, first, "dilations"),
        "data_format": data_format or FORMATS[spatial][0],
        **padding_attrs(padding),
    }


def _over_batches(
    op: Callable[..., Tensor], x: TensorLike, spatial: int, name: Name, **arguments: Any
) -> Tensor:
    """Runs an op that takes one batch axis on an input that may have several."""
    if not isinstance(x, Tensor):
        x, arguments["filter"] = convert_together([x, arguments["filter"]])
    inner, rank = spatial + 1, x.shape.rank
    if rank is None or rank <= inner + 1:
        return op(input=x, name=name, **arguments)
    sizes = dims_of(x)
    result = op(input=reshape(x, [-1, *sizes[-inner:]]), **arguments)
    return reshape(result, [*sizes[:-inner], *dims_of(result)[1:]], name)


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """Correlates images with `filters` of shape [height, width, in_channels, out_channels]."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return _over_batches(raw_ops.Conv2D, input, 2, name, filter=filters, **attrs)


def conv3d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """Correlates volumes with `filters` of shape [depth, height, width, in, out]."""
    attrs = window_attrs(3, strides, padding, data_format, dilations)
    return _over_batches(raw_ops.Conv3D, input, 3, name, filter=filters, **attrs)


def as_images(data_format: str | None, *values: Any) -> tuple[Any, ...]:
    """For sequences seen as images of height 1: that axis, their format, and each of `values`."""
    one_of("data_format", data_format, (None, "NWC", "NCW", "NHWC", "NCHW"))
    first = is_channels_first(data_format)
    lists = [per_axis(value, 1, first, "a size or stride") for value in values]
    for each in lists:
        each.insert(2 if first else 1, 1)
    return (-2, "NCHW", *lists) if first else (-3, "NHWC", *lists)


def conv1d(
    input: TensorLike,
    filters: TensorLike,
    stride: Any,
    padding: str,
    data_format: str = "NWC",
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """Correlates sequences with `filters` of shape [width, in_channels, out_channels]."""
    with op_scope(name, "conv1d"):
        x, filters = convert_together([input, filters])
        axis, layout, strides, rates = as_images(data_format, stride, dilations)
        images = conv2d(
            expand_dims(x, axis), expand_dims(filters, 0), strides, padding, layout, rates
        )
        return squeeze(images, [axis])


def convolution(
    input: TensorLike,
    filters: TensorLike,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, as the rank of `filters` says."""
    x, filters = convert_together([input, filters])
    rank = filters.shape.rank or x.shape.rank
    if rank not in (3, 4, 5):
        raise ValueError(f"filters must be known to have rank 3, 4 or 5, not shape {filters.shape}")
    layout = FORMATS[rank - 2][is_channels_first(data_format)]
    function = (conv1d, conv2d, conv3d)[rank - 3]
    return function(x, filters, strides, padding, layout, dilations, name or "convolution")


def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: int, padding: str, name: Name = None
) -> Tensor:
    """`conv2d` with `rate - 1` gaps between the filters' taps."""
    return conv2d(value, filters, 1, padding, dilations=rate, name=name)


def _transposed(op: Any, x: Any, filters: Any, shape: Any, name: Name, attrs: Any) -> Tensor:
    result: Tensor = op(
        input_sizes=shape_tensor(shape), filter=filters, out_backprop=x, name=name, **attrs
    )
    return result


def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """The transpose of `conv2d`, with `filters` of shape [height, width, out, in]."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    op = raw_ops.Conv2DBackpropInput
    return _transposed(op, input, filters, output_shape, name or "conv2d_transpose", attrs)


def conv3d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """The transpose of `conv3d`, with `filters` of shape [depth, height, width, out, in]."""
    attrs = window_attrs(3, strides, padding, data_format, dilations)
    op = raw_ops.Conv3DBackpropInputV2
    return _transposed(op, input, filters, output_shape, name or "conv3d_transpose", attrs)


def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: str = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """The transpose of `conv1d`, with `filters` of shape [width, out_channels, in_channels]."""
    with op_scope(name, "conv1d_transpose"):
        x, filters = convert_together([input, filters])
        axis, layout, strides, rates = as_images(data_format, strides, dilations)
        sizes = shape_tensor(output_shape)
        sizes = join_shapes(sizes[: axis + 4], [1], sizes[axis + 4 :])
        images = conv2d_transpose(
            expand_dims(x, axis), expand_dims(filters, 0), sizes, strides, padding, layout, rates
        )
        return with_shape(squeeze(images, [axis]), static_ints(output_shape))


def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """The transpose of `convolution`, of as many dimensions as `output_shape` says."""
    rank = shape_tensor(output_shape).shape[0]
    if rank not in (3, 4, 5):
        raise ValueError(f"output_shape must have 3, 4 or 5 entries, not {rank}")
    layout = FORMATS[rank - 2][is_channels_first(data_format)]
    function = (conv1d_transpose, conv2d_transpose, conv3d_transpose)[rank - 3]
    return function(input, filters, output_shape, strides, padding, layout, dilations, name)


def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    rate: int,
    padding: str,
    name: Name = None,
) -> Tensor:
    """The transpose of `atrous_conv2d`."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate, name=name)


def in_phases(x: Tensor, rates: list[int], window: Sequence[Any], padding: Any, op: Any) -> Tensor:
    """Dilates the unpadded, channels-last `op`, by moving each phase of `x` to the batch axis."""
    if padding == "SAME":
        spans = [(size - 1) * rate for size, rate in zip(window, rates)]
        base = [[span // 2, span - span // 2] for span in spans]
    elif padding == "VALID":
        base = [[0, 0] for _ in rates]
    elif isinstance(padding, str):
        raise ValueError(f"padding is {padding!r}, but must be 'SAME' or 'VALID'")
    else:
        base = [list(pair) for pair in padding]
    extras = [
        -(dim_of(x, axis + 1) + before + after) % rate
        for axis, ((before, after), rate) in enumerate(zip(base, rates))
    ]
    paddings = [[before, after + extra] for (before, after), extra in zip(base, extras)]
    phases = op(raw_ops.SpaceToBatchND(input=x, block_shape=rates, paddings=paddings))
    crops = [[0, extra] for extra in extras]
    return raw_ops.BatchToSpaceND(input=phases, block_shape=rates, crops=crops)


def channels_last(x: Tensor, spatial: int, first: bool, op: Any) -> Tensor:
    """Runs the channels-last `op` on `x` of either format."""
    if not first:
        result: Tensor = op(x)
        return result
    moved = op(transpose(x, [0, *range(2, spatial + 2), 1]))
    return transpose(moved, [0, spatial + 1, *range(1, spatial + 1)])


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Sequence[int],
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """Correlates each channel with its own filters, of shape [height, width, in, multiplier]."""
    x, filter = convert_together([input, filter])
    first = is_channels_first(data_format)
    rates = spatial_part(per_axis(dilations, 2, first, "dilations"), first)
    if rates == [1, 1]:
        attrs = window_attrs(2, strides, padding, data_format, None)
        return raw_ops.DepthwiseConv2dNative(
            input=x, filter=filter, name=name or "depthwise", **attrs
        )
    with op_scope(name, "depthwise"):
        steps = spatial_part(per_axis(strides, 2, first, "strides"), first)
        pads = padding if isinstance(padding, str) else spatial_part(list(padding), first)
        window = [dim_of(filter, 0), dim_of(filter, 1)]

        def undilated(phases: Tensor) -> Tensor:
            return depthwise_conv2d(phases, filter, steps, "VALID")

        return channels_last(x, 2, first, lambda y: in_phases(y, rates, window, pads, undilated))


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Sequence[int],
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Tensor:
    """`depthwise_conv2d`, then a 1 by 1 `conv2d` that mixes the channels."""
    with op_scope(name, "separable_conv2d") as name:
        x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
        return conv2d(x, pointwise_filter, 1, "VALID", data_format or "NHWC", name=name)


def depthwise_conv2d_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: Sequence[int],
    padding: Any,
    data_format: str = "NHWC",
    dilations: Sequence[int] = (1, 1, 1, 1),
    name: Name = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its input."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    op = raw_ops.DepthwiseConv2dNativeBackpropInput
    return _transposed(op, out_backprop, filter, input_sizes, name, attrs)


def depthwise_conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: TensorLike,
    out_backprop: TensorLike,
    strides: Sequence[int],
    padding: Any,
    data_format: str = "NHWC",
    dilations: Sequence[int] = (1, 1, 1, 1),
    name: Name = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its filter."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw_ops.DepthwiseConv2dNativeBackpropFilter(
        input=input, filter_sizes=filter_sizes, out_backprop=out_backprop, name=name, **attrs
    )


def dilation2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    name: Name = None,
) -> Tensor:
    """The largest sum of a pixel and its entry of `filters`, in each window and channel."""
    one_of("data_format", data_format, ("NHWC",))
    return raw_ops.Dilation2D(
        input=input, filter=filters, strides=strides, rates=dilations, padding=padding, name=name
    )


def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    name: Name = None,
) -> Tensor:
    """The smallest difference of a pixel and its entry of the mirrored `filters`, per window."""
    with op_scope(name, "erosion2d") as name:
        mirrored = raw_ops.ReverseV2(tensor=filters, axis=[0, 1])
        dilated = dilation2d(
            raw_ops.Neg(x=value), mirrored, strides, padding, data_format, dilations
        )
        return raw_ops.Neg(x=dilated, name=name)


def with_space_to_batch(
    input: TensorLike,
    dilation_rate: TensorLike,
    padding: str,
    op: Callable[[Tensor, int, str], Tensor],
    filter_shape: TensorLike = None,
    spatial_dims: Sequence[int] | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Dilates a sliding-window `op(input, num_spatial_dims, padding)` by constant rates."""
    x, rates = (
        convert_to_tensor(input),
        [int(rate) for rate in np.ravel(static_value(dilation_rate))],
    )
    count = len(rates)
    if min(rates) < 1:
        raise ValueError(f"the dilation rates must be positive, not {rates}")
    if max(rates) == 1:
        return op(x, count, padding)
    if padding == "SAME" and filter_shape is None:
        raise ValueError("SAME padding needs filter_shape")
    first = 2 if is_channels_first(data_format) else 1
    axes = list(range(first, first + count) if spatial_dims is None else spatial_dims)
    # Axes between the batch and the last spatial one take part with a rate of 1.
    all_rates, window = [1] * axes[-1], [1] * axes[-1]
    for index, axis in enumerate(axes):
        all_rates[axis - 1] = rates[index]
        window[axis - 1] = 1 if filter_shape is None else filter_shape[index]
    return in_phases(x, all_rates, window, padding, lambda phases: op(phases, count, "VALID"))


def conv(
    input: TensorLike,
    filter: TensorLike,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "CHANNELS_LAST",
    dilations: Sequence[int] = (),
    batch_dims: int = 1,
    groups: int = 1,
    name: Name = None,
) -> Tensor:
    """A convolution of two or three dimensions, with any number of batch axes and groups."""
    return raw_ops.Conv(**locals())
