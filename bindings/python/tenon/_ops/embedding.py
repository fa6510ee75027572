"""Looking up rows of embeddings, which may be stored in several parts."""

from collections.abc import Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops import segments, sparse
from tenon._ops.array import reshape, size
from tenon._ops.base import (
    Name,
    TensorLike,
    dim_of,
    join_shapes,
    one_of,
    op_scope,
    rank_of,
    shape_of,
    with_shape,
)
from tenon._ops.casting import cast
from tenon._ops.clipping import clip_by_norm
from tenon._ops.creation import ones, range as range_tensor
from tenon._ops.elementwise import RAGGED_TYPES
from tenon._ops.indexing import dynamic_partition, gather
from tenon._ops.partitioned_variable import PartitionedVariable


def _parts(params: Any) -> list[Any]:
    if params is None or (isinstance(params, list | tuple) and not params):
        raise ValueError("params must hold at least one tensor")
    parts = list(params) if isinstance(params, list | PartitionedVariable) else [params]
    return [
        part if hasattr(part, "sparse_read") or _is_table(part) else convert_to_tensor(part)
        for part in parts
    ]


def _is_table(params: Any) -> bool:
    return hasattr(params, "_embedding_lookup")


def _rows(part: Any, ids: Tensor, max_norm: TensorLike, name: Name = None) -> Tensor:
    rows: Tensor
    if _is_table(part):
        rows = part._embedding_lookup(ids, max_norm, name)
    elif max_norm is None:
        rows = gather(part, ids, name=name)
    else:
        rows = gather(part, ids)
        rows = clip_by_norm(rows, max_norm, range_tensor(rank_of(ids), rank_of(rows)), name)
    return rows


def _locate(parts: Sequence[Any], ids: Tensor, strategy: str) -> tuple[Tensor, Tensor]:
    """The part that holds each id, and the row within it."""
    one_of("partition_strategy", strategy, ("mod", "div"))
    count = len(parts)
    if _is_table(parts[0]):
        return ids % count, ids
    if strategy == "mod":
        return ids % count, ids // count
    total = cast(sum(dim_of(part, 0) for part in parts), ids.dtype)
    rows, extra = total // count, total % count
    # The first `extra` parts have one row more.
    part = raw_ops.Maximum(x=ids // (rows + 1), y=(ids - extra) // raw_ops.Maximum(x=rows, y=1))
    part = raw_ops.SelectV2(condition=ids < extra * (rows + 1), t=ids // (rows + 1), e=part)
    return part, ids - part * rows - raw_ops.Minimum(x=part, y=extra)


def lookup(params: Any, ids: TensorLike, strategy: str, max_norm: TensorLike, name: Name) -> Any:
    """`embedding_lookup` with either partition strategy."""
    if type(ids) in RAGGED_TYPES:
        return ids.with_values(lookup(params, ids.values, strategy, max_norm, name))
    if _is_table(params):
        return params._embedding_lookup(ids, max_norm, name)
    parts = _parts(params)
    with op_scope(name, "embedding_lookup") as name:
        ids = convert_to_tensor(ids, name="ids")
        if len(parts) == 1:
            return _rows(parts[0], ids, max_norm, name)
        flat = reshape(ids, [-1])
        owners, rows = _locate(parts, flat, strategy)
        owners = cast(owners, dtypes.int32)
        wanted = dynamic_partition(rows, owners, len(parts))
        places = dynamic_partition(range_tensor(size(flat)), owners, len(parts))
        found = [_rows(part, each, max_norm) for part, each in zip(parts, wanted)]
        joined = raw_ops.DynamicStitch(indices=places, data=found)
        result = reshape(joined, join_shapes(shape_of(ids), shape_of(joined)[1:]), name)
        return with_shape(result, ids.shape.concatenate(found[0].shape[1:]))


def embedding_lookup(
    params: Any, ids: TensorLike, max_norm: TensorLike = None, name: Name = None
) -> Tensor:
    """The rows of `params` at `ids`, each scaled down to an L2 norm of at most `max_norm`.

    `params` may be a list of parts, which hold consecutive runs of rows, or a growing table.
    """
    rows: Tensor = lookup(params, ids, "div", max_norm, name)
    return rows


def _entries(ids: Any, what: str) -> tuple[Tensor, Tensor]:
    """The values of a sparse or ragged tensor, and the row of each."""
    if isinstance(ids, SparseTensor):
        return ids.values, ids.indices[:, 0]
    if type(ids) in RAGGED_TYPES:
        return ids.values, ids.value_rowids()
    raise TypeError(f"{what} must be a SparseTensor or a RaggedTensor, not {type(ids).__name__}")


def _as_column(vector: Tensor, like: Tensor) -> Tensor:
    """`vector` with enough axes of size 1 to broadcast against the rows of `like`."""
    rank = rank_of(like)
    if isinstance(rank, int):
        return reshape(vector, [-1] + [1] * (rank - 1))
    return reshape(vector, join_shapes([-1], ones([rank - 1], dtypes.int32)))


def lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None,
    strategy: str,
    max_norm: TensorLike,
    name: Name,
) -> Tensor:
    """`embedding_lookup_sparse` with either partition strategy."""
    combiner = "mean" if combiner is None else combiner
    one_of("combiner", combiner, ("mean", "sqrtn", "sum"))
    with op_scope(name, "embedding_lookup_sparse") as name:
        ids = _entries(sp_ids, "sp_ids")[0]
        # A growing table counts every occurrence of a key.
        distinct, places = (ids, None) if _is_table(params) else raw_ops.Unique(x=ids)
        found = lookup(params, distinct, strategy, max_norm, None)
        return combine_rows(found, sp_ids, sp_weights, combiner, name, places)


def combine_rows(
    found: Tensor, sp_ids: Any, sp_weights: Any, combiner: str, name: Name, places: Any = None
) -> Tensor:
    """Combines embeddings by row of `sp_ids`. `places` says which is each id's, if not in order."""
    ids, segment_ids = _entries(sp_ids, "sp_ids")
    places = range_tensor(size(ids)) if places is None else places
    rows = cast(found, dtypes.float32) if found.dtype.size < 4 else found
    if sp_weights is None:
        combine = {
            "sum": segments.sparse_segment_sum,
            "mean": segments.sparse_segment_mean,
            "sqrtn": segments.sparse_segment_sqrt_n,
        }[combiner]
        return cast(combine(rows, places, segment_ids, name=name), found.dtype)
    weights = _entries(sp_weights, "sp_weights")[0]
    ids.shape.assert_is_compatible_with(weights.shape)
    weights = _as_column(cast(weights, rows.dtype), rows)
    weighted = gather(rows, places) * weights
    sums = segments.segment_sum(weighted, segment_ids, name if combiner == "sum" else None)
    if combiner == "mean":
        sums = raw_ops.DivNoNan(x=sums, y=segments.segment_sum(weights, segment_ids), name=name)
    elif combiner == "sqrtn":
        norms = raw_ops.Sqrt(x=segments.segment_sum(weights * weights, segment_ids))
        sums = raw_ops.DivNoNan(x=sums, y=norms, name=name)
    return cast(sums, found.dtype)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: TensorLike = None,
    name: Name = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """Combines the embeddings of each row of ids: by "sum", "mean" (the default) or "sqrtn".

    "mean" divides the weighted sum by the sum of the weights, and "sqrtn" by their L2 norm.
    """
    return lookup_sparse(params, sp_ids, sp_weights, combiner, "div", max_norm, name)


def safe_lookup_sparse(
    params: Any,
    ids: Any,
    weights: Any,
    combiner: str | None,
    default_id: int | None,
    strategy: str,
    max_norm: TensorLike,
    name: Name,
) -> Tensor:
    """`safe_embedding_lookup_sparse` with either partition strategy."""
    with op_scope(name, "embedding_lookup") as name:
        ids, weights = (x.to_sparse() if type(x) in RAGGED_TYPES else x for x in (ids, weights))
        _entries(ids, "sparse_ids")
        outer, static = ids.dense_shape[:-1], ids.shape[:-1]
        flat = sparse.reshape(ids, [raw_ops.Prod(input=outer, axis=0), ids.dense_shape[-1]])
        valid = flat.values >= 0
        if weights is not None:
            weights = flat.with_values(weights.values)
            valid = valid if combiner == "sum" else valid & (weights.values > 0)
            weights = sparse.fill_empty_rows(sparse.retain(weights, valid), 1)[0]
        flat, is_empty = sparse.fill_empty_rows(sparse.retain(flat, valid), default_id or 0)
        rows = lookup_sparse(params, flat, weights, combiner, strategy, max_norm, None)
        if default_id is None:
            rows = raw_ops.SelectV2(condition=_as_column(is_empty, rows), t=0, e=rows)
        result = reshape(rows, join_shapes(outer, shape_of(rows)[1:]), name)
        return with_shape(result, static.concatenate(rows.shape[1:]))


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: int | None = None,
    max_norm: TensorLike = None,
    name: Name = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`embedding_lookup_sparse` along the last axis of ids of any rank.

    Negative ids are ignored, as are weights that are not positive unless the combiner is "sum".
    Rows without ids give the embedding of `default_id`, or zeros.
    """
    return safe_lookup_sparse(
        embedding_weights, sparse_ids, sparse_weights, combiner, default_id, "div", max_norm, name
    )
