"""Picking, placing, searching and sorting elements."""

from collections.abc import Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._ops.array import reshape, swap_with_last
from tenon._ops.base import (
    DTypeLike,
    Name,
    TensorLike,
    dim_of,
    dims_of,
    join_shapes,
    known_rank,
    one_of,
    op_scope,
    positive_axis,
    shape_of,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast
from tenon._ops.creation import meshgrid, range


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: bool | None = None,
    axis: TensorLike = None,
    batch_dims: int = 0,
    name: Name = None,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`. Of a variable, only those are read."""
    axis = batch_dims if axis is None else axis
    if hasattr(params, "sparse_read") and not batch_dims and static_value(axis) == 0:
        rows: Tensor = params.sparse_read(indices, name=name)
        return rows
    return raw_ops.GatherV2(
        params=params, indices=indices, axis=axis, batch_dims=batch_dims, name=name
    )


def _check_policy(bad_indices_policy: str) -> dict[str, Any]:
    one_of("bad_indices_policy", bad_indices_policy, ("", "DEFAULT", "ERROR", "IGNORE"))
    return {"bad_indices_policy": bad_indices_policy} if bad_indices_policy else {}


def gather_nd(
    params: TensorLike,
    indices: TensorLike,
    batch_dims: int = 0,
    name: Name = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """The slices of `params` whose coordinates lie along the last axis of `indices`."""
    policy = _check_policy(bad_indices_policy)
    batch_dims = int(static_value(batch_dims))
    if batch_dims == 0:
        if hasattr(params, "gather_nd") and not policy:
            rows: Tensor = params.gather_nd(indices, name=name)
            return rows
        return raw_ops.GatherNd(params=params, indices=indices, name=name, **policy)
    with op_scope(name, "BatchGatherND") as name:
        params, indices = convert_to_tensor(params), convert_to_tensor(indices)
        *outer, _ = dims_of(indices, "gather_nd with batch_dims")
        if not 0 < batch_dims <= len(outer) or batch_dims >= (params.shape.rank or batch_dims + 1):
            raise ValueError(f"batch_dims is {batch_dims}, but must be less than both ranks")
        grids = meshgrid(*(range(size) for size in outer), indexing="ij")[:batch_dims]
        batch = [cast(grid, indices.dtype)[..., None] for grid in grids]
        whole = raw_ops.ConcatV2(values=[*batch, indices], axis=-1)
        return raw_ops.GatherNd(params=params, indices=whole, name=name, **policy)


def scatter_nd(
    indices: TensorLike,
    updates: TensorLike,
    shape: TensorLike,
    bad_indices_policy: str = "",
    name: Name = None,
) -> Tensor:
    """Zeros of `shape`, with `updates` added at `indices`."""
    policy = _check_policy(bad_indices_policy)
    return raw_ops.ScatterNd(indices=indices, updates=updates, shape=shape, name=name, **policy)


def _scatter(op: Any, tensor: Any, indices: Any, updates: Any, policy: str, name: Name) -> Tensor:
    result: Tensor = op(
        tensor=tensor, indices=indices, updates=updates, name=name, **_check_policy(policy)
    )
    return result


def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: Name = None
) -> Tensor:
    """A copy of `tensor` with `updates` written at `indices`."""
    return _scatter(raw_ops.TensorScatterUpdate, tensor, indices, updates, "", name)


def tensor_scatter_nd_add(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: Name = None,
) -> Tensor:
    """A copy of `tensor` with `updates` added at `indices`."""
    return _scatter(raw_ops.TensorScatterAdd, tensor, indices, updates, bad_indices_policy, name)


def tensor_scatter_nd_sub(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: Name = None,
) -> Tensor:
    """A copy of `tensor` with `updates` subtracted at `indices`."""
    return _scatter(raw_ops.TensorScatterSub, tensor, indices, updates, bad_indices_policy, name)


def tensor_scatter_nd_max(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: Name = None,
) -> Tensor:
    """A copy of `tensor` raised to at least `updates` at `indices`."""
    return _scatter(raw_ops.TensorScatterMax, tensor, indices, updates, bad_indices_policy, name)


def tensor_scatter_nd_min(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: Name = None,
) -> Tensor:
    """A copy of `tensor` lowered to at most `updates` at `indices`."""
    return _scatter(raw_ops.TensorScatterMin, tensor, indices, updates, bad_indices_policy, name)


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: Name = None
) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere. Without them, where it holds."""
    if x is None and y is None:
        condition = convert_to_tensor(condition, dtype_hint=dtypes.bool)
        return raw_ops.Where(condition=condition, name=name)
    if x is None or y is None:
        raise ValueError("give both x and y, or neither")
    return raw_ops.SelectV2(condition=condition, t=x, e=y, name=name)


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, axis: int | None = None, name: Name = "boolean_mask"
) -> Tensor:
    """The slices where `mask` is true. The mask's axes, from `axis` on, become one."""
    with op_scope(name, "boolean_mask"):
        tensor, mask = convert_to_tensor(tensor), convert_to_tensor(mask, dtype_hint=dtypes.bool)
        covered = known_rank(mask, "boolean_mask")
        if covered == 0:
            raise ValueError("mask must not be a scalar")
        first = 0 if axis is None else int(static_value(axis))
        if first < 0:
            first = positive_axis(first, known_rank(tensor, "a negative axis"))
        end = first + covered
        tensor.shape[first:end].assert_is_compatible_with(mask.shape)
        if covered > 1:
            sizes = shape_of(tensor)
            merged = raw_ops.Prod(input=sizes[first:end], axis=0, keep_dims=True)
            static = tensor.shape[:first].concatenate([None]).concatenate(tensor.shape[end:])
            tensor = reshape(tensor, join_shapes(sizes[:first], merged, sizes[end:]))
            tensor, mask = with_shape(tensor, static), reshape(mask, [-1])
        else:
            # As in TensorFlow, this makes the gradient dense.
            tensor = with_shape(reshape(tensor, shape_of(tensor)), tensor.shape)
        kept = raw_ops.Squeeze(input=raw_ops.Where(condition=mask), axis=[1])
        return raw_ops.GatherV2(params=tensor, indices=kept, axis=first)


def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: Name = None
) -> list[Tensor]:
    """Deals the slices of `data` into `num_partitions` tensors, as `partitions` says."""
    return list(
        raw_ops.DynamicPartition(
            data=data, partitions=partitions, num_partitions=num_partitions, name=name
        )
    )


def dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], name: Name = None
) -> Tensor:
    """One tensor in which each slice of `data[i]` lies at its entry of `indices[i]`."""
    return raw_ops.DynamicStitch(indices=indices, data=data, name=name)


def unique(x: TensorLike, out_idx: DTypeLike = dtypes.int32, name: Name = None) -> Any:
    """The distinct elements `y` in order of appearance, and each element's place `idx` in them."""
    return raw_ops.Unique(x=x, out_idx=out_idx, name=name)


def unique_with_counts(x: TensorLike, out_idx: DTypeLike = dtypes.int32, name: Name = None) -> Any:
    """`unique`, and the `count` of each distinct element."""
    return raw_ops.UniqueWithCounts(x=x, out_idx=out_idx, name=name)


def unravel_index(indices: TensorLike, dims: TensorLike, name: Name = None) -> Tensor:
    """The coordinates, one row per axis, of flat positions in a tensor of shape `dims`."""
    return raw_ops.UnravelIndex(indices=indices, dims=dims, name=name)


def invert_permutation(x: TensorLike, name: Name = None) -> Tensor:
    """The permutation that undoes `x`."""
    return raw_ops.InvertPermutation(x=x, name=name)


def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: DTypeLike = dtypes.int32,
    name: Name = None,
) -> Tensor:
    """Where each value would go in the ascending last axis of `sorted_sequence`."""
    one_of("side", side, ("left", "right"))
    with op_scope(name, "searchsorted") as name:
        sequence = convert_to_tensor(sorted_sequence)
        values = convert_to_tensor(values, dtype_hint=sequence.dtype)
        rows = raw_ops.Prod(input=shape_of(sequence)[:-1], axis=0)
        search = raw_ops.LowerBound if side == "left" else raw_ops.UpperBound
        found = search(
            sorted_inputs=reshape(sequence, [rows, dim_of(sequence, -1)]),
            values=reshape(values, [rows, -1]),
            out_type=out_type,
        )
        return with_shape(reshape(found, shape_of(values), name), values.shape)


def top_k(
    input: TensorLike,
    k: TensorLike = 1,
    sorted: bool = True,
    index_type: DTypeLike = dtypes.int32,
    name: Name = None,
) -> Any:
    """The `values` and `indices` of the `k` largest elements along the last axis."""
    return raw_ops.TopKV2(input=input, k=k, sorted=sorted, index_type=index_type, name=name)


def in_top_k(
    targets: TensorLike, predictions: TensorLike, k: TensorLike, name: Name = None
) -> Tensor:
    """Whether each target class is among the `k` highest of its row of `predictions`."""
    return raw_ops.InTopKV2(predictions=predictions, targets=targets, k=k, name=name)


def _reverse_order(x: Tensor) -> Tensor:
    # Unlike negation, flipping the bits overflows for no integer.
    return raw_ops.Invert(x=x) if x.dtype.is_integer else raw_ops.Neg(x=x)


def _sorted(values: TensorLike, axis: TensorLike, direction: str, indices: bool) -> Tensor:
    one_of("direction", direction, ("ASCENDING", "DESCENDING"))
    known_axis = static_value(axis)
    if known_axis is None or known_axis.ndim != 0:
        raise ValueError("axis must be a constant scalar")
    axis = int(known_axis)
    values = convert_to_tensor(values)
    if values.shape.rank is not None:
        positive_axis(axis, values.shape.rank)
    x = swap_with_last(values, axis)
    if direction == "ASCENDING":
        x = _reverse_order(x)
    result, order = raw_ops.TopKV2(input=x, k=dim_of(x, -1))
    if indices:
        result = order
    elif direction == "ASCENDING":
        result = _reverse_order(result)
    return with_shape(swap_with_last(result, axis), TensorShape(values.shape))


def sort(
    values: TensorLike, axis: TensorLike = -1, direction: str = "ASCENDING", name: Name = None
) -> Tensor:
    """`values` sorted along `axis`, ASCENDING or DESCENDING."""
    with op_scope(name, "sort"):
        return _sorted(values, axis, direction, indices=False)


def argsort(
    values: TensorLike,
    axis: TensorLike = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: Name = None,
) -> Tensor:
    """The int32 positions that sort `values` along `axis`. Equal elements keep their order."""
    with op_scope(name, "argsort"):
        return _sorted(values, axis, direction, indices=True)
