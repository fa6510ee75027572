"""Functions of SparseTensors. Most need their indices in row-major order, as `reorder` gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor, convert_to_tensor_or_composite
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops import array, creation, debugging, indexing, reductions, segments
from tenon._ops.base import (
    DTypeLike,
    Name,
    TensorLike,
    dim_of,
    dims_of,
    op_scope,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast

_DEFAULT_HASH_KEY = 0xDECAFCAFFE


def _sparse(value: Any) -> SparseTensor:
    if isinstance(value, SparseTensor):
        return value
    if isinstance(value, tuple) and hasattr(value, "dense_shape"):
        return SparseTensor(*value)
    raise TypeError(f"expected a SparseTensor, but got {type(value).__name__}")


def _parts(x: SparseTensor, *keywords: str) -> dict[str, Any]:
    return dict(zip(keywords, (x.indices, x.values, x.dense_shape)))


def from_dense(tensor: TensorLike, name: Name = None) -> SparseTensor:
    """The elements of `tensor` that are not zero."""
    with op_scope(name, "dense_to_sparse"):
        x = convert_to_tensor(tensor)
        indices = indexing.where(raw_ops.NotEqual(x=x, y=creation.zeros([], x.dtype)))
        return SparseTensor(indices, indexing.gather_nd(x, indices), array.shape(x, dtypes.int64))


def to_dense(
    sp_input: SparseTensor,
    default_value: TensorLike = None,
    validate_indices: bool = True,
    name: Name = None,
) -> Tensor:
    """A dense tensor, with `default_value` or zero where there is no element."""
    x = _sparse(sp_input)
    dense = raw_ops.SparseToDense(
        **_parts(x, "sparse_indices", "sparse_values", "output_shape"),
        default_value=creation.zeros([], x.dtype) if default_value is None else default_value,
        validate_indices=validate_indices,
        name=name,
    )
    return with_shape(dense, x.shape)


def to_indicator(sp_input: SparseTensor, vocab_size: TensorLike, name: Name = None) -> Tensor:
    """Replaces the last axis by one of `vocab_size` that is true at each of the row's values."""
    x = _sparse(sp_input)
    with op_scope(name, "SparseToIndicator") as name:
        indices = array.concat([x.indices[:, :-1], cast(x.values, dtypes.int64)[:, None]], 1)
        shape = array.concat([x.dense_shape[:-1], [cast(vocab_size, dtypes.int64)]], 0)
        marks = SparseTensor(indices, creation.ones_like(x.values, dtypes.bool), shape)
        return to_dense(marks, False, False, name)


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
) -> SparseTensor:
    """A sparse identity matrix."""
    with op_scope(name, "eye"):
        shape = cast([num_rows, num_rows if num_columns is None else num_columns], dtypes.int64)
        diagonal = creation.range(reductions.reduce_min(shape))
        values = creation.ones_like(diagonal, dtype)
        return SparseTensor(array.stack([diagonal, diagonal], 1), values, shape)


def reorder(sp_input: SparseTensor, name: Name = None) -> SparseTensor:
    """The same tensor with its elements in row-major order."""
    x = _sparse(sp_input)
    parts = _parts(x, "input_indices", "input_values", "input_shape")
    indices, values = raw_ops.SparseReorder(**parts, name=name)
    return SparseTensor(indices, values, x.dense_shape)


def reshape(sp_input: SparseTensor, shape: TensorLike, name: Name = None) -> SparseTensor:
    """The same elements in another dense shape, in which one size may be -1."""
    x = _sparse(sp_input)
    shape = cast(convert_to_tensor(shape, dtype_hint=dtypes.int64), dtypes.int64)
    known = static_value(shape)
    if known is not None and x.shape.is_fully_defined() and known.all():
        # NumPy works out the -1 and finds mistakes, on an array that takes no memory.
        shape = np.empty(dims_of(x), "V0").reshape(known).shape
    else:
        known = None
    indices, sizes = raw_ops.SparseReshape(
        input_indices=x.indices, input_shape=x.dense_shape, new_shape=shape, name=name
    )
    return SparseTensor(indices, x.values, sizes if known is None else shape)


def reset_shape(sp_input: SparseTensor, new_shape: TensorLike = None) -> SparseTensor:
    """The same elements in a larger dense shape, or by default in the smallest that holds them."""
    x = _sparse(sp_input)
    if new_shape is None:
        tight = raw_ops.Maximum(x=reductions.reduce_max(x.indices, 0), y=-1) + 1
        return SparseTensor(x.indices, x.values, tight)
    shape = cast(new_shape, dtypes.int64)
    shape.shape.assert_is_compatible_with(x.dense_shape.shape)
    known, old = static_value(shape), static_value(x.dense_shape)
    if known is None or old is None:
        shape = debugging.after([debugging.assert_less_equal(x.dense_shape, shape)], shape)
    elif np.any(known < old):
        raise ValueError(f"the new shape {known} is smaller than the old one, {old}")
    return SparseTensor(x.indices, x.values, shape)


def expand_dims(sp_input: SparseTensor, axis: TensorLike = None, name: Name = None) -> SparseTensor:
    """Inserts an axis of size 1, at the end by default."""
    x = _sparse(sp_input)
    with op_scope(name, "expand_dims"):
        at = (-1 if axis is None else axis) % (dim_of(x.dense_shape, 0) + 1)
        column = creation.zeros([dim_of(x.indices, 0), 1], dtypes.int64)
        indices = array.concat([x.indices[:, :at], column, x.indices[:, at:]], 1)
        shape = array.concat([x.dense_shape[:at], [1], x.dense_shape[at:]], 0)
        return SparseTensor(indices, x.values, shape)


def transpose(sp_input: SparseTensor, perm: TensorLike = None, name: Name = None) -> SparseTensor:
    """Reorders the axes as `perm` lists them, or reverses their order."""
    x = _sparse(sp_input)
    with op_scope(name, "SparseTranspose"):
        if perm is None:
            perm = creation.range(dim_of(x.dense_shape, 0) - 1, -1, -1)
        shape, order = static_value(x.dense_shape), static_value(perm)
        shape = (
            indexing.gather(x.dense_shape, perm) if shape is None or order is None else shape[order]
        )
        return reorder(SparseTensor(indexing.gather(x.indices, perm, axis=1), x.values, shape))


def concat(
    axis: int,
    sp_inputs: Sequence[SparseTensor],
    expand_nonconcat_dims: bool = False,
    name: Name = None,
) -> SparseTensor:
    """Joins tensors along `axis`. The other axes must agree, unless they may be expanded."""
    inputs = [_sparse(x) for x in sp_inputs]
    if len(inputs) == 1:
        return inputs[0]
    shapes = [x.dense_shape for x in inputs]
    if expand_nonconcat_dims:
        largest, rank = reductions.reduce_max(shapes, 0), dim_of(shapes[0], 0)
        joined = raw_ops.Equal(x=creation.range(rank), y=axis % rank)
        shapes = [indexing.where(joined, shape, largest) for shape in shapes]
    return SparseTensor(
        *raw_ops.SparseConcat(
            indices=[x.indices for x in inputs],
            values=[x.values for x in inputs],
            shapes=shapes,
            concat_dim=axis,
            name=name,
        )
    )


def split(
    sp_input: SparseTensor | None = None,
    num_split: int | None = None,
    axis: TensorLike = None,
    name: Name = None,
) -> list[SparseTensor]:
    """Cuts a tensor along `axis`. The first parts take the rows that are left over."""
    if sp_input is None or num_split is None or axis is None:
        raise ValueError("sp_input, num_split and axis must all be given")
    parts = _parts(_sparse(sp_input), "indices", "values", "shape")
    pieces = raw_ops.SparseSplit(split_dim=axis, **parts, num_split=num_split, name=name)
    return [SparseTensor(*piece) for piece in zip(*pieces)]


def slice(
    sp_input: SparseTensor, start: TensorLike, size: TensorLike, name: Name = None
) -> SparseTensor:
    """The block of `size` that begins at `start`."""
    parts = _parts(_sparse(sp_input), "indices", "values", "shape")
    return SparseTensor(*raw_ops.SparseSlice(**parts, start=start, size=size, name=name))


def retain(sp_input: SparseTensor, to_retain: TensorLike) -> SparseTensor:
    """Keeps the elements for which the vector `to_retain` is true."""
    x, flags = _sparse(sp_input), convert_to_tensor(to_retain)
    flags.shape.assert_is_compatible_with(x.values.shape)
    kept = array.reshape(indexing.where(flags), [-1])
    indices, values = (indexing.gather(part, kept) for part in (x.indices, x.values))
    return SparseTensor(indices, values, x.dense_shape)


def mask(a: IndexedSlices, mask_indices: TensorLike, name: Name = None) -> IndexedSlices:
    """Drops the slices at `mask_indices`."""
    with op_scope(name, "sparse_mask"):
        indices, kept = raw_ops.ListDiff(x=a.indices, y=mask_indices)
        return IndexedSlices(indexing.gather(a.values, kept), indices, a.dense_shape)


def fill_empty_rows(
    sp_input: SparseTensor, default_value: TensorLike, name: Name = None
) -> tuple[SparseTensor, Tensor]:
    """Puts `default_value` at the start of each empty row, and tells which rows those were."""
    x = _sparse(sp_input)
    indices, values, was_empty, _ = raw_ops.SparseFillEmptyRows(
        **_parts(x, "indices", "values", "dense_shape"), default_value=default_value, name=name
    )
    return SparseTensor(indices, values, x.dense_shape), was_empty


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Applies `op` to the values of SparseTensors that have the same indices."""
    found = [x for x in (*args, *kwargs.values()) if isinstance(x, SparseTensor)]
    if not found:
        raise ValueError("map_values needs a SparseTensor among its arguments")
    checks = [debugging.assert_equal(found[0].indices, x.indices) for x in found[1:]]

    def values(x: Any) -> Any:
        return x.values if isinstance(x, SparseTensor) else x

    result = op(*map(values, args), **{key: values(x) for key, x in kwargs.items()})
    return found[0].with_values(debugging.after(checks, result))


def add(a: Any, b: Any, threshold: TensorLike = 0) -> Any:
    """`a + b`, which is dense if either is. Sparse sums smaller than `threshold` are dropped."""
    if not isinstance(a, SparseTensor):
        a, b = b, a
    left = _parts(_sparse(a), "a_indices", "a_values", "a_shape")
    if not isinstance(b, SparseTensor):
        return raw_ops.SparseTensorDenseAdd(**left, b=b)
    a.shape.assert_is_compatible_with(b.shape)
    right = _parts(b, "b_indices", "b_values", "b_shape")
    threshold = convert_to_tensor(threshold, a.dtype.real_dtype)
    indices, values, _ = raw_ops.SparseAdd(**left, **right, thresh=threshold)
    return SparseTensor(indices, values, a.dense_shape)


def _on_union(op: Any, a: SparseTensor, b: SparseTensor) -> SparseTensor:
    # Adding the other's zeros gives both tensors the union of the indices.
    zeros_a, zeros_b = (x.with_values(raw_ops.ZerosLike(x=x.values)) for x in (a, b))
    left, right = add(a, zeros_b), add(zeros_a, b)
    return SparseTensor(left.indices, op(x=left.values, y=right.values), a.dense_shape)


def maximum(sp_a: SparseTensor, sp_b: SparseTensor, name: Name = None) -> SparseTensor:
    """The larger of each pair of elements, where an absent one is zero."""
    with op_scope(name, "SparseSparseMaximum"):
        return _on_union(raw_ops.Maximum, sp_a, sp_b)


def minimum(sp_a: SparseTensor, sp_b: SparseTensor, name: Name = None) -> SparseTensor:
    """The smaller of each pair of elements, where an absent one is zero."""
    with op_scope(name, "SparseSparseMinimum"):
        return _on_union(raw_ops.Minimum, sp_a, sp_b)


def _reduce(op_type: str, x: Any, axis: Any, keepdims: Any, is_sparse: bool, name: Name) -> Any:
    x = _sparse(x)
    result = getattr(raw_ops, op_type + "Sparse" * is_sparse)(
        **_parts(x, "input_indices", "input_values", "input_shape"),
        reduction_axes=creation.range(dim_of(x.dense_shape, 0)) if axis is None else axis,
        keep_dims=bool(keepdims),
        name=name,
    )
    return SparseTensor(*result) if is_sparse else result


def reduce_sum(
    sp_input: SparseTensor,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: Name = None,
) -> Any:
    """The sum along one axis, a list of axes, or all of them."""
    return _reduce("SparseReduceSum", sp_input, axis, keepdims, output_is_sparse, name)


def reduce_max(
    sp_input: SparseTensor,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: Name = None,
) -> Any:
    """The largest element that is present, along one axis, a list of axes, or all of them."""
    return _reduce("SparseReduceMax", sp_input, axis, keepdims, output_is_sparse, name)


def softmax(sp_input: SparseTensor, name: Name = None) -> SparseTensor:
    """`softmax` over the elements that are present in each row of the last axis."""
    x = _sparse(sp_input)
    parts = _parts(x, "sp_indices", "sp_values", "sp_shape")
    return x.with_values(raw_ops.SparseSoftmax(**parts, name=name))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: Name = None
) -> Tensor:
    """The dense product of two matrices, either one of which is sparse."""
    if isinstance(b, SparseTensor):
        product = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a)
        return array.transpose(product, conjugate=True, name=name)
    parts = _parts(_sparse(sp_a), "a_indices", "a_values", "a_shape")
    return raw_ops.SparseTensorDenseMatMul(
        **parts, b=b, adjoint_a=adjoint_a, adjoint_b=adjoint_b, name=name
    )


def _crossed(inputs: Sequence[Any]) -> dict[str, Any]:
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list, not {type(inputs).__name__}")

    def widened(x: Tensor) -> Tensor:
        return x if x.dtype is dtypes.string else cast(x, dtypes.int64)

    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    dense = [convert_to_tensor(x) for x in inputs if not isinstance(x, SparseTensor)]
    return {
        "indices": [x.indices for x in sparse],
        "values": [widened(x.values) for x in sparse],
        "shapes": [x.dense_shape for x in sparse],
        "dense_inputs": [widened(x) for x in dense],
    }


def cross(inputs: Sequence[Any], name: Name = None, separator: str | None = None) -> SparseTensor:
    """For each row, every combination of one value from each input, joined into a string."""
    separator = "_X_" if separator is None else separator
    return SparseTensor(*raw_ops.SparseCrossV2(**_crossed(inputs), sep=separator, name=name))


def cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None, name: Name = None
) -> SparseTensor:
    """`cross`, with each combination hashed to an integer, below `num_buckets` if that is not 0."""
    parts = _crossed(inputs)
    has_integers = any(x.dtype is dtypes.int64 for x in parts["values"] + parts["dense_inputs"])
    return SparseTensor(
        *raw_ops.SparseCross(
            **parts,
            hashed_output=True,
            num_buckets=num_buckets,
            hash_key=hash_key or _DEFAULT_HASH_KEY,
            out_type=dtypes.int64,
            internal_type=dtypes.int64 if has_integers else dtypes.string,
            name=name,
        )
    )


def _set_operation(a: Any, b: Any, operation: str, validate_indices: bool) -> SparseTensor:
    if isinstance(a, SparseTensor) and not isinstance(b, SparseTensor):
        a, b, operation = b, a, {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation)
    arguments: dict[str, Any] = {}
    kinds = []
    for label, x in (("set1", a), ("set2", b)):
        is_sparse = isinstance(x, SparseTensor)
        kinds.append("Sparse" if is_sparse else "Dense")
        keywords = (f"{label}_{part}" for part in ("indices", "values", "shape"))
        arguments |= _parts(x, *keywords) if is_sparse else {label: x}
    op = getattr(raw_ops, f"{kinds[0]}To{kinds[1]}SetOperation")
    return SparseTensor(
        *op(**arguments, set_operation=operation, validate_indices=validate_indices)
    )


def set_difference(
    a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True
) -> SparseTensor:
    """For each row of the last axis, the values of `a` that `b` lacks, or the reverse."""
    return _set_operation(a, b, "a-b" if aminusb else "b-a", validate_indices)


def set_intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """For each row of the last axis, the values in both `a` and `b`."""
    return _set_operation(a, b, "intersection", validate_indices)


def set_union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """For each row of the last axis, the values in `a` or `b`."""
    return _set_operation(a, b, "union", validate_indices)


def set_size(a: SparseTensor, validate_indices: bool = True) -> Tensor:
    """The number of distinct values in each row of the last axis."""
    parts = _parts(_sparse(a), "set_indices", "set_values", "set_shape")
    return raw_ops.SetSize(**parts, validate_indices=validate_indices)


def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    binary_output: bool = False,
    name: Name = None,
) -> SparseTensor:
    """`math.bincount` as a SparseTensor, whose counts have the dtype of `values`."""
    values = convert_to_tensor_or_composite(values)
    limits = minlength, maxlength, values.dtype, name, axis
    counts = segments.bincount(values, None, *limits, binary_output and weights is None)
    present = from_dense(counts)
    if weights is None:
        return present
    sums = segments.bincount(values, weights, *limits, binary_output)
    return present.with_values(indexing.gather_nd(sums, present.indices))
