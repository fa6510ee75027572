"""Tensors made from a shape or a range."""

import builtins
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import constant, convert_to_tensor
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._ops.base import (
    DTypeLike,
    Name,
    TensorLike,
    convert_together,
    join_shapes,
    op_scope,
    rank_of,
    shape_of,
    static_ints,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast
from tenon._ops.elementwise import RAGGED_TYPES

# Below this many elements a graph holds zeros and ones as a Const, as TensorFlow's does.
_SMALL = 1000
_RANGE_DTYPES = (
    dtypes.int32,
    dtypes.int64,
    dtypes.float16,
    dtypes.bfloat16,
    dtypes.float32,
    dtypes.float64,
)


def shape_tensor(shape: TensorLike, name: Name = None) -> Tensor:
    """A shape argument as an integer tensor. An empty list is the shape of a scalar."""
    if isinstance(shape, TensorShape):
        if not shape.is_fully_defined():
            raise ValueError(f"the shape {shape} must be fully known")
        shape = shape.as_list()
    if isinstance(shape, list | tuple) and not shape:
        return convert_to_tensor([], dtypes.int32, name=name)
    return convert_to_tensor(shape, name=name)


def fill(dims: TensorLike, value: TensorLike, name: Name = None, layout: None = None) -> Tensor:
    """A tensor of shape `dims` whose elements are all the scalar `value`."""
    return raw_ops.Fill(dims=shape_tensor(dims), value=value, name=name)


def _scalar(number: int, dtype: dtypes.DType) -> Any:
    if dtype is dtypes.string:
        if number:
            raise TypeError("strings have no value that stands for one")
        return b""
    return np.array(number).astype(dtype.as_numpy_dtype)


def _filled(shape: TensorLike, number: int, dtype: DTypeLike, name: Name, default: str) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    value = _scalar(number, dtype)
    with op_scope(name, default) as name:
        if name is not None:
            sizes: Any = static_ints(list(shape) if isinstance(shape, TensorShape) else shape)
            if sizes is not None and None not in sizes and 0 <= np.prod(sizes) < _SMALL:
                return constant(value, dtype, sizes, name=name)
        dims = shape_tensor(shape)
        if not dims.dtype.is_integer:
            raise TypeError(f"a shape must be integers, not {dims.dtype!r}")
        if dims.shape.rank != 1:
            dims = raw_ops.Reshape(tensor=dims, shape=[-1])
        return raw_ops.Fill(dims=dims, value=constant(value, dtype), name=name)


def zeros(
    shape: TensorLike, dtype: DTypeLike = dtypes.float32, name: Name = None, layout: None = None
) -> Tensor:
    """A tensor of zeros, or of False or empty strings."""
    return _filled(shape, 0, dtype, name, "zeros")


def ones(
    shape: TensorLike, dtype: DTypeLike = dtypes.float32, name: Name = None, layout: None = None
) -> Tensor:
    """A tensor of ones, or of True."""
    return _filled(shape, 1, dtype, name, "ones")


def _filled_like(x: Any, number: int, dtype: DTypeLike, name: Name, default: str) -> Any:
    if type(x) in RAGGED_TYPES:
        return x.with_values(_filled_like(x.values, number, dtype, name, default))
    x = convert_to_tensor(x)
    dtype = x.dtype if dtype is None else dtypes.as_dtype(dtype)
    if dtype is dtypes.variant and not number:
        return raw_ops.ZerosLike(x=x, name=name or default)
    sizes = x.shape.as_list() if x.shape.is_fully_defined() else raw_ops.Shape(input=x)
    return with_shape(_filled(sizes, number, dtype, name, default), x.shape)


def zeros_like(
    input: TensorLike, dtype: DTypeLike = None, name: Name = None, layout: None = None
) -> Tensor:
    """Zeros in the shape of `input`, and by default in its dtype."""
    result: Tensor = _filled_like(input, 0, dtype, name, "zeros_like")
    return result


def ones_like(
    input: TensorLike, dtype: DTypeLike = None, name: Name = None, layout: None = None
) -> Tensor:
    """Ones in the shape of `input`, and by default in its dtype."""
    result: Tensor = _filled_like(input, 1, dtype, name, "ones_like")
    return result


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    batch_shape: TensorLike = None,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    num_columns = num_rows if num_columns is None else num_columns
    for size in (num_rows, num_columns):
        if isinstance(size, float):
            raise TypeError(f"the numbers of rows and columns must be integers, not {size}")
    with op_scope(name, "eye") as name:
        batch: Any = [] if batch_shape is None else shape_tensor(batch_shape)
        full = ones(join_shapes(batch, [num_rows, num_columns]), dtype)
        matrices = raw_ops.MatrixBandPart(input=full, num_lower=0, num_upper=0, name=name)
        sizes = static_ints(batch)
        if sizes is None:
            return matrices
        return with_shape(matrices, sizes + (static_ints([num_rows, num_columns]) or []))


def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: DTypeLike = None,
    name: Name = "range",
) -> Tensor:
    """The numbers from `start` up to `limit` in steps of `delta`, as Python's `range` counts."""
    if limit is None:
        start, limit = 0, start
    with op_scope(name, "Range") as name:
        bounds = [
            bound if isinstance(bound, Tensor) else convert_to_tensor(bound, dtype_hint=dtype)
            for bound in (start, limit, delta)
        ]
        if dtype is None:
            for bound in bounds:
                if bound.dtype not in _RANGE_DTYPES:
                    raise TypeError(f"range cannot count in {bound.dtype!r}")
            dtype = max((bound.dtype for bound in bounds), key=_RANGE_DTYPES.index)
        start, limit, delta = (cast(bound, dtype) for bound in bounds)
        return raw_ops.Range(start=start, limit=limit, delta=delta, name=name)


def linspace(
    start: TensorLike, stop: TensorLike, num: TensorLike, name: Name = None, axis: int = 0
) -> Tensor:
    """`num` evenly spaced values from exactly `start` to exactly `stop`, along a new `axis`."""
    with op_scope(name, "linspace") as name:
        start, stop = convert_together([start, stop])
        if start.dtype.is_integer:
            start, stop = cast(start, dtypes.float64), cast(stop, dtypes.float64)
        num = cast(num, dtypes.int32)
        start, stop = start + zeros_like(stop), stop + zeros_like(start)
        start, stop = (raw_ops.ExpandDims(input=end, axis=axis) for end in (start, stop))
        axis = int(static_value(axis))
        later = rank_of(start) - 1 - axis if axis >= 0 else -1 - axis
        along_axis = (
            [-1] + [1] * later
            if isinstance(later, int)
            else join_shapes([-1], ones([later], dtypes.int32))
        )
        index = raw_ops.Reshape(tensor=range(num), shape=along_axis)
        last = raw_ops.Maximum(x=num - 1, y=1)
        values = start + (stop - start) / cast(last, start.dtype) * cast(index, start.dtype)
        at_stop = raw_ops.Equal(x=index, y=last)
        return raw_ops.SelectV2(condition=at_stop, t=stop, e=values, name=name)


def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: DTypeLike = None,
    name: Name = None,
) -> Tensor:
    """Adds an axis of size `depth` that holds `on_value` at each index, and else `off_value`."""
    with op_scope(name, "one_hot") as name:
        on, off = (
            None if value is None else convert_to_tensor(value, dtype_hint=dtype)
            for value in (on_value, off_value)
        )
        given = [value.dtype for value in (on, off) if value is not None]
        dtype = dtypes.as_dtype(dtype) if dtype is not None else (*given, dtypes.float32)[0]
        if any(other != dtype for other in given):
            raise TypeError(f"on_value and off_value must be {dtype!r}, but are {given}")
        if dtype is dtypes.string and len(given) < 2:
            raise TypeError("strings need both on_value and off_value")
        return raw_ops.OneHot(
            indices=indices,
            depth=depth,
            on_value=convert_to_tensor(_scalar(1, dtype), dtype) if on is None else on,
            off_value=convert_to_tensor(_scalar(0, dtype), dtype) if off is None else off,
            axis=-1 if axis is None else axis,
            name=name,
        )


def sequence_mask(
    lengths: TensorLike,
    maxlen: TensorLike = None,
    dtype: DTypeLike = dtypes.bool,
    name: Name = None,
) -> Tensor:
    """Adds a last axis that is true at the first `lengths` positions."""
    with op_scope(name, "SequenceMask"):
        lengths = convert_to_tensor(lengths)
        if maxlen is None:
            longest = raw_ops.Max(input=raw_ops.Reshape(tensor=lengths, shape=[-1]), axis=0)
            maxlen = raw_ops.Maximum(x=longest, y=0)
        maxlen = convert_to_tensor(maxlen)
        if maxlen.shape.rank not in (0, None):
            raise ValueError(f"maxlen must be a scalar, but has shape {maxlen.shape}")
        limits = cast(raw_ops.ExpandDims(input=lengths, axis=-1), maxlen.dtype)
        return cast(range(maxlen) < limits, dtypes.bool if dtype is None else dtype)


def meshgrid(*args: TensorLike, **kwargs: Any) -> list[Tensor]:
    """Spreads N vectors over an N-dimensional grid. Takes `indexing` ("xy" or "ij") and `name`."""
    indexing, name = kwargs.pop("indexing", "xy"), kwargs.pop("name", None)
    if kwargs:
        raise TypeError(f"meshgrid has no argument {next(iter(kwargs))!r}")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is {indexing!r}, but must be 'xy' or 'ij'")
    with op_scope(name, "meshgrid"):
        axes = list(builtins.range(len(args)))
        if indexing == "xy" and len(args) > 1:
            axes[:2] = 1, 0
        vectors = [raw_ops.Reshape(tensor=vector, shape=[-1]) for vector in args]
        if len(vectors) < 2:
            return vectors
        grid = join_shapes(*(shape_of(vectors[axis]) for axis in axes))
        spread = []
        for vector, own in zip(vectors, axes):
            along = [-1 if axis == own else 1 for axis in sorted(axes)]
            line = raw_ops.Reshape(tensor=vector, shape=along)
            full = raw_ops.BroadcastTo(input=line, shape=grid)
            spread.append(with_shape(full, [vectors[axis].shape[0] for axis in axes]))
        return spread
