"""Shapes, and functions that rearrange, join and cut tensors."""

import builtins
import numbers
from collections.abc import Sequence
from typing import Any, cast as typed

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core import nest
from tenon._core.composite import CompositeTensor
from tenon._core.context import executing_eagerly
from tenon._core.convert import constant, convert_to_tensor
from tenon._core.shapes import TensorShape
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops.base import (
    DTypeLike,
    Name,
    TensorLike,
    dim_of,
    one_of,
    op_scope,
    positive_axis,
    rank_of,
    static_ints,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast
from tenon._ops.creation import ones_like, range, shape_tensor


def identity(input: TensorLike, name: Name = None) -> Tensor:
    """A tensor with the same contents. Of a variable, it is the present value."""
    if not isinstance(input, Tensor) and isinstance(input, CompositeTensor):
        return typed(Tensor, nest.map_structure(identity, input, expand_composites=True))
    return raw_ops.Identity(input=input, name=name)


def identity_n(input: Sequence[TensorLike], name: Name = None) -> list[Tensor]:
    """`identity` of several tensors in one op."""
    return list(raw_ops.IdentityN(input=input, name=name))


def guarantee_const(input: TensorLike, name: Name = None) -> Tensor:
    """The same value. The promise that it never changes is not used."""
    return raw_ops.Identity(input=input, name=name or "GuaranteeConst")


def shape(input: TensorLike, out_type: DTypeLike = None, name: Name = None) -> Tensor:
    """The shape of `input` as a vector, int32 by default."""
    out_type = dtypes.int32 if out_type is None else out_type
    if isinstance(input, SparseTensor):
        return cast(input.dense_shape, out_type, name)
    x = convert_to_tensor(input)
    if not executing_eagerly() and x.shape.is_fully_defined():
        return constant(x.shape.as_list(), out_type, name=name or "Shape")
    return raw_ops.Shape(input=x, out_type=out_type, name=name)


def shape_n(
    input: Sequence[TensorLike], out_type: DTypeLike = dtypes.int32, name: Name = None
) -> list[Tensor]:
    """The shapes of several tensors of one dtype."""
    return list(raw_ops.ShapeN(input=input, out_type=out_type, name=name))


def size(input: TensorLike, out_type: DTypeLike = None, name: Name = None) -> Tensor:
    """The number of elements, as an int32 scalar by default."""
    out_type = dtypes.int32 if out_type is None else out_type
    if isinstance(input, SparseTensor):
        return raw_ops.Prod(input=cast(input.dense_shape, out_type), axis=0, name=name)
    x = convert_to_tensor(input)
    if x.shape.is_fully_defined():
        return constant(x.shape.num_elements(), out_type, name=name or "Size")
    return raw_ops.Size(input=x, out_type=out_type, name=name)


def rank(input: TensorLike, name: Name = None) -> Tensor:
    """The number of axes, as an int32 scalar."""
    if isinstance(input, SparseTensor):
        return raw_ops.Size(input=input.dense_shape, name=name)
    x = convert_to_tensor(input)
    if x.shape.rank is None:
        return raw_ops.Rank(input=x, name=name)
    return constant(x.shape.rank, dtypes.int32, name=name or "Rank")


def ensure_shape(x: TensorLike, shape: Any, name: Name = None) -> Tensor:
    """`x`, with its shape checked when it is computed and known to the graph from here on."""
    return raw_ops.EnsureShape(input=x, shape=TensorShape(shape), name=name)


def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """The shape to which two shapes, given as vectors, broadcast."""
    return raw_ops.BroadcastArgs(s0=shape_tensor(shape_x), s1=shape_tensor(shape_y))


def broadcast_static_shape(shape_x: TensorShape, shape_y: TensorShape) -> TensorShape:
    """The TensorShape to which two TensorShapes broadcast."""
    if shape_x.rank is None or shape_y.rank is None:
        return TensorShape(None)
    width = max(shape_x.rank, shape_y.rank)
    left, right = ([1] * (width - len(each)) + each.as_list() for each in (shape_x, shape_y))
    sizes = []
    for pair in zip(left, right):
        stretched = set(pair) - {1, None}
        if len(stretched) > 1:
            raise ValueError(f"the shapes {shape_x} and {shape_y} do not broadcast")
        sizes.append(stretched.pop() if stretched else None if None in pair else 1)
    return TensorShape(sizes)


def broadcast_to(input: TensorLike, shape: TensorLike, name: Name = None) -> Tensor:
    """Repeats `input` along new and size-1 axes until it has `shape`."""
    return raw_ops.BroadcastTo(input=input, shape=shape, name=name)


def reshape(tensor: TensorLike, shape: TensorLike, name: Name = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    return raw_ops.Reshape(tensor=tensor, shape=shape, name=name)


def expand_dims(input: TensorLike, axis: TensorLike, name: Name = None) -> Tensor:
    """Inserts an axis of size 1."""
    return raw_ops.ExpandDims(input=input, axis=axis, name=name)


def squeeze(input: TensorLike, axis: Any = None, name: Name = None) -> Tensor:
    """Removes the given axes of size 1, or all of them."""
    axes = [] if axis is None else [axis] if np.isscalar(axis) else axis
    return raw_ops.Squeeze(input=input, axis=axes, name=name)


def transpose(
    a: TensorLike, perm: TensorLike = None, conjugate: bool = False, name: Name = "transpose"
) -> Tensor:
    """Reorders the axes as `perm` lists them, or reverses their order."""
    a = convert_to_tensor(a)
    if perm is None:
        count = rank_of(a)
        known = isinstance(count, int)
        perm = np.arange(count, dtype=np.int32)[::-1].copy() if known else range(count - 1, -1, -1)
    if conjugate and a.dtype.is_complex:
        return raw_ops.ConjugateTranspose(x=a, perm=perm, name=name)
    return raw_ops.Transpose(x=a, perm=perm, name=name)


def swap_with_last(x: Tensor, axis: TensorLike) -> Tensor:
    """Exchanges `axis` with the last one. Doing it twice undoes it."""
    count = rank_of(x)
    if isinstance(count, int) and isinstance(axis, int):
        order = list(builtins.range(count))
        if order[axis] == count - 1:
            return x
        order[axis], order[-1] = order[-1], order[axis]
        return raw_ops.Transpose(x=x, perm=order)
    axis = cast(axis, dtypes.int32) % count
    axes = range(count)
    distance = count - 1 - axis
    moves = cast(raw_ops.Equal(x=axes, y=axis), dtypes.int32)
    moves -= cast(raw_ops.Equal(x=axes, y=count - 1), dtypes.int32)
    return raw_ops.Transpose(x=x, perm=axes + moves * distance)


def concat(values: Any, axis: TensorLike, name: Name = "concat") -> Tensor:
    """Joins tensors along an existing axis."""
    if not isinstance(values, list | tuple):
        values = [values]
    if len(values) == 1:
        return raw_ops.Identity(input=values[0], name=name)
    return raw_ops.ConcatV2(values=values, axis=axis, name=name)


def stack(values: Any, axis: int = 0, name: Name = "stack") -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if not isinstance(values, list | tuple):
        if axis == 0:
            return convert_to_tensor(values, name=name)
        values = unstack(values)
    if axis == 0 and not (values and isinstance(values[0], Tensor)):
        return convert_to_tensor(values, name=name)
    if axis != 0 and (count := convert_to_tensor(values[0]).shape.rank) is not None:
        positive_axis(axis, count + 1)
    return raw_ops.Pack(values=values, axis=axis, name=name)


def parallel_stack(values: Sequence[TensorLike], name: Name = "parallel_stack") -> Tensor:
    """`stack` along the first axis."""
    return stack(values, 0, name)


def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: Name = "unstack"
) -> list[Tensor]:
    """The slices of `value` along `axis`, each without that axis."""
    value = convert_to_tensor(value)
    if num is None and value.shape.rank is not None:
        num = value.shape[positive_axis(axis, value.shape.rank)]
    if num is None:
        raise ValueError(f"give num, since the shape {value.shape} does not tell it")
    return list(raw_ops.Unpack(value=value, num=num, axis=axis, name=name))


def split(
    value: TensorLike,
    num_or_size_splits: TensorLike,
    axis: TensorLike = 0,
    num: int | None = None,
    name: Name = "split",
) -> list[Tensor]:
    """Cuts `value` along `axis` into a number of equal parts, or into parts of given sizes."""
    if isinstance(num_or_size_splits, numbers.Integral):
        count = int(num_or_size_splits)
        return list(raw_ops.Split(axis=axis, value=value, num_split=count, name=name))
    sizes = convert_to_tensor(num_or_size_splits)
    if sizes.shape.rank == 0:
        raise ValueError("num_or_size_splits must be a Python integer or a vector of sizes")
    if num is None and sizes.shape.rank is not None:
        num = sizes.shape[0]
    if num is None:
        raise ValueError("give num, since the number of sizes is not known")
    return list(raw_ops.SplitV(value=value, size_splits=sizes, axis=axis, num_split=num, name=name))


def slice(input_: TensorLike, begin: TensorLike, size: TensorLike, name: Name = None) -> Tensor:
    """The block of `size` that starts at `begin`. A size of -1 takes the rest."""
    return raw_ops.Slice(input=input_, begin=begin, size=size, name=name)


def strided_slice(
    input_: TensorLike,
    begin: TensorLike,
    end: TensorLike,
    strides: TensorLike = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: Name = None,
) -> Tensor:
    """The op behind `x[...]`. Bit i of each mask applies to entry i of the vectors."""
    return raw_ops.StridedSlice(
        input=input_,
        begin=begin,
        end=end,
        strides=ones_like(begin) if strides is None else strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
        name=name,
    )


def tile(input: TensorLike, multiples: TensorLike, name: Name = None) -> Tensor:
    """Repeats the whole of `input` `multiples[i]` times along each axis i."""
    return raw_ops.Tile(input=input, multiples=multiples, name=name)


def repeat(
    input: TensorLike, repeats: TensorLike, axis: int | None = None, name: Name = None
) -> Tensor:
    """Repeats each slice along `axis`, or each element, a number of times of its own."""
    with op_scope(name, "Repeat") as name:
        x = convert_to_tensor(input)
        if axis is None or x.shape.rank == 0:
            x, axis = reshape(x, [-1]), 0
        if x.shape.rank is not None:
            axis = positive_axis(axis, x.shape.rank)
        counts = cast(convert_to_tensor(repeats, dtype_hint=dtypes.int32), dtypes.int32)
        counts.shape.with_rank_at_most(1)
        length = dim_of(x, axis)
        if isinstance(length, int) and counts.shape.num_elements() not in (None, 1, length):
            raise ValueError(f"{counts.shape[0]} repeats were given for {length} slices")
        known = static_value(counts)
        if known is not None and np.any(known < 0):
            raise ValueError("repeats must not be negative")
        counts = broadcast_to(counts, [length])
        # Each output position finds the slice within whose run it lies.
        ends = raw_ops.Cumsum(x=counts, axis=0)
        positions = range(raw_ops.Sum(input=counts, axis=0))
        sources = raw_ops.UpperBound(sorted_inputs=ends[None], values=positions[None])[0]
        if known is not None and isinstance(length, int):
            with_shape(sources, [int(np.broadcast_to(known, [length]).sum())])
        return raw_ops.GatherV2(params=x, indices=sources, axis=axis, name=name)


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    constant_values: TensorLike = 0,
    name: Name = None,
) -> Tensor:
    """Adds `paddings[i]` elements before and after axis i: CONSTANT, REFLECT or SYMMETRIC."""
    mode = mode.upper()
    one_of("mode", mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))
    x = convert_to_tensor(tensor)
    if mode != "CONSTANT":
        padded = raw_ops.MirrorPad(input=x, paddings=paddings, mode=mode, name=name)
    elif isinstance(constant_values, int | float) and constant_values == 0:
        padded = raw_ops.Pad(input=x, paddings=paddings, name=name)
    else:
        padded = raw_ops.PadV2(
            input=x, paddings=paddings, constant_values=constant_values, name=name
        )
    if executing_eagerly() or x.shape.rank is None or not isinstance(paddings, list | tuple):
        return padded
    # The op's shape function gives up on all axes when one padding is not known.
    parts: list[Any] = [
        [size, *(static_ints(pair) or [None])] for size, pair in zip(x.shape, paddings)
    ]
    return with_shape(padded, [None if None in part else sum(part) for part in parts])


def reverse(tensor: TensorLike, axis: TensorLike, name: Name = None) -> Tensor:
    """Reverses the order along each axis in the vector `axis`."""
    return raw_ops.ReverseV2(tensor=tensor, axis=axis, name=name)


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: Name = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` steps of each sequence i in a batch."""
    if seq_axis is None:
        raise TypeError("seq_axis must be given")
    return raw_ops.ReverseSequence(
        input=input, seq_lengths=seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis or 0, name=name
    )


def roll(input: TensorLike, shift: TensorLike, axis: TensorLike, name: Name = None) -> Tensor:
    """Shifts elements along axes. Those that fall off the end return at the start."""
    return raw_ops.Roll(input=input, shift=shift, axis=axis, name=name)


def space_to_batch(
    input: TensorLike, block_shape: TensorLike, paddings: TensorLike, name: Name = None
) -> Tensor:
    """Pads the spatial axes, then moves each position within a block to the batch axis."""
    return raw_ops.SpaceToBatchND(
        input=input, block_shape=block_shape, paddings=paddings, name=name
    )


def batch_to_space(
    input: TensorLike, block_shape: TensorLike, crops: TensorLike, name: Name = None
) -> Tensor:
    """Undoes `space_to_batch`. An integer `block_shape` is a square block."""
    if isinstance(block_shape, int):
        block_shape = [block_shape, block_shape]
    return raw_ops.BatchToSpaceND(input=input, block_shape=block_shape, crops=crops, name=name)


def required_space_to_batch_paddings(
    input_shape: TensorLike,
    block_shape: TensorLike,
    base_paddings: TensorLike = None,
    name: Name = None,
) -> tuple[Tensor, Tensor]:
    """The paddings that make `input_shape` divide into blocks, and the crops that undo them."""
    with op_scope(name, "required_space_to_batch_paddings"):
        sizes, block = (cast(shape_tensor(x), dtypes.int32) for x in (input_shape, block_shape))
        none = raw_ops.ZerosLike(x=block)
        base = stack([none, none], 1) if base_paddings is None else base_paddings
        base = convert_to_tensor(base, dtypes.int32)
        extra = -(sizes + base[:, 0] + base[:, 1]) % block
        crops = stack([none, extra], 1)
        return base + crops, crops


def space_to_depth(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: Name = None
) -> Tensor:
    """Moves each square block of pixels into the channels of one pixel."""
    return raw_ops.SpaceToDepth(
        input=input, block_size=block_size, data_format=data_format, name=name
    )


def depth_to_space(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: Name = None
) -> Tensor:
    """Undoes `space_to_depth`."""
    return raw_ops.DepthToSpace(
        input=input, block_size=block_size, data_format=data_format, name=name
    )


def extract_volume_patches(
    input: TensorLike,
    ksizes: Sequence[int],
    strides: Sequence[int],
    padding: str,
    name: Name = None,
) -> Tensor:
    """Gathers each sliding three-dimensional window into the channels."""
    return raw_ops.ExtractVolumePatches(
        input=input, ksizes=ksizes, strides=strides, padding=padding, name=name
    )


def fingerprint(data: TensorLike, method: TensorLike = "farmhash64", name: Name = None) -> Tensor:
    """Eight bytes that identify each slice along the first axis."""
    return raw_ops.Fingerprint(data=data, method=method, name=name)
