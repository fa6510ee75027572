"""Strings, parsing and sparse tensors, with TensorFlow 1's argument names and order."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops import codecs, parsing, segments, sparse, strings
from tenon._ops.base import DTypeLike, Name, TensorLike, either, one_of
from tenon._ops.ragged import RaggedTensor

_RESULT_TYPES = ("SparseTensor", "RaggedTensor")


class _KeywordRequired:
    def __repr__(self) -> str:
        return "KeywordRequired()"


_KEYWORD_REQUIRED = _KeywordRequired()


def string_split(
    source: TensorLike,
    sep: TensorLike = None,
    skip_empty: bool = True,
    delimiter: TensorLike = None,
    result_type: str = "SparseTensor",
    name: Name = None,
) -> Any:
    """Cuts a vector's strings at each of the bytes in `sep`, or into bytes if that is empty."""
    one_of("result_type", result_type, _RESULT_TYPES)
    sep = either("sep", sep, "delimiter", delimiter)
    pieces = SparseTensor(
        *raw_ops.StringSplit(
            input=source, delimiter=" " if sep is None else sep, skip_empty=skip_empty, name=name
        )
    )
    return pieces if result_type == "SparseTensor" else RaggedTensor.from_sparse(pieces)


def split(
    input: TensorLike = None,
    sep: TensorLike = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: TensorLike = None,
    name: Name = None,
) -> Any:
    """`tenon.strings.split`, which by default gives a SparseTensor."""
    one_of("result_type", result_type, _RESULT_TYPES)
    x = either("input", input, "source", source)
    if not isinstance(x, RaggedTensor) and convert_to_tensor(x).shape.rank == 0:
        x = [x]
    pieces = strings.split(x, sep, maxsplit, name)
    return pieces.to_sparse() if result_type == "SparseTensor" else pieces


def length(input: TensorLike, name: Name = None, unit: str = "BYTE") -> Tensor:
    """`tenon.strings.length`, with the older arguments."""
    return strings.length(input, unit, name)


def substr(
    input: TensorLike, pos: TensorLike, len: TensorLike, name: Name = None, unit: str = "BYTE"
) -> Tensor:
    """`tenon.strings.substr`, with the older arguments."""
    return strings.substr(input, pos, len, unit, name)


def reduce_join(
    inputs: TensorLike,
    axis: TensorLike = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: Name = None,
    reduction_indices: TensorLike = None,
    keepdims: bool | None = None,
) -> Tensor:
    """`tenon.strings.reduce_join`, with the older arguments."""
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    return strings.reduce_join(
        inputs, axis, either("keepdims", keepdims, "keep_dims", keep_dims), separator, name
    )


def string_to_number(
    string_tensor: TensorLike = None,
    out_type: DTypeLike = dtypes.float32,
    name: Name = None,
    input: TensorLike = None,
) -> Tensor:
    """`tenon.strings.to_number`, with the older arguments."""
    return strings.to_number(either("input", input, "string_tensor", string_tensor), out_type, name)


def string_to_hash_bucket(
    string_tensor: TensorLike = None,
    num_buckets: int | None = None,
    name: Name = None,
    input: TensorLike = None,
) -> Tensor:
    """`tenon.strings.to_hash_bucket`, with the older arguments."""
    if num_buckets is None:
        raise TypeError("num_buckets must be given")
    return strings.to_hash_bucket(
        either("input", input, "string_tensor", string_tensor), num_buckets, name
    )


def decode_csv(
    records: TensorLike,
    record_defaults: TensorLike,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: Name = None,
    na_value: str = "",
    select_cols: TensorLike = None,
) -> list[Tensor]:
    """`tenon.io.decode_csv`, with the older arguments."""
    return codecs.decode_csv(**locals())


def decode_raw(
    input_bytes: TensorLike = None,
    out_type: DTypeLike = None,
    little_endian: bool = True,
    name: Name = None,
    bytes: TensorLike = None,
) -> Tensor:
    """`tenon.io.decode_raw`, with the older arguments."""
    if out_type is None:
        raise ValueError("out_type must be given")
    return codecs.decode_raw(
        either("input_bytes", input_bytes, "bytes", bytes), out_type, little_endian, name=name
    )


def parse_example(
    serialized: TensorLike,
    features: TensorLike,
    name: Name = None,
    example_names: TensorLike = None,
) -> dict[str, Any]:
    """`tenon.io.parse_example`, with the older arguments."""
    return parsing.parse_example(serialized, features, example_names, name)


def parse_single_example(
    serialized: TensorLike,
    features: TensorLike,
    name: Name = None,
    example_names: TensorLike = None,
) -> dict[str, Any]:
    """`tenon.io.parse_single_example`, with the older arguments."""
    return parsing.parse_single_example(serialized, features, example_names, name)


def sparse_add(
    a: TensorLike, b: TensorLike, threshold: TensorLike = None, thresh: TensorLike = None
) -> Any:
    """`tenon.sparse.add`, with the older arguments."""
    threshold = either("threshold", threshold, "thresh", thresh)
    return sparse.add(a, b, 0 if threshold is None else threshold)


def sparse_concat(
    axis: TensorLike,
    sp_inputs: TensorLike,
    name: Name = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: TensorLike = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    """`tenon.sparse.concat`, with the older arguments."""
    expand = bool(expand_nonconcat_dim or expand_nonconcat_dims)
    return sparse.concat(either("axis", axis, "concat_dim", concat_dim), sp_inputs, expand, name)


def sparse_split(
    keyword_required: Any = _KEYWORD_REQUIRED,
    sp_input: Any = None,
    num_split: TensorLike = None,
    axis: TensorLike = None,
    name: Name = None,
    split_dim: TensorLike = None,
) -> list[SparseTensor]:
    """`tenon.sparse.split`, with all arguments given by keyword."""
    if keyword_required is not _KEYWORD_REQUIRED:
        raise ValueError("sparse_split takes its arguments by keyword")
    return sparse.split(sp_input, num_split, either("axis", axis, "split_dim", split_dim), name)


def sparse_merge(
    sp_ids: Any,
    sp_values: TensorLike,
    vocab_size: TensorLike,
    name: Name = None,
    already_sorted: bool = False,
) -> SparseTensor:
    """Puts each of `sp_values` at the place along the last axis that its id names."""
    return parsing.merge(sp_ids, sp_values, vocab_size, already_sorted)


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: Name = None,
) -> Tensor:
    """A dense tensor with `sparse_values` at `sparse_indices`, and `default_value` elsewhere."""
    return raw_ops.SparseToDense(**locals())


def sparse_reduce_sum(
    sp_input: Any,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    reduction_axes: TensorLike = None,
    keep_dims: bool | None = None,
) -> Any:
    """`tenon.sparse.reduce_sum` with a dense result."""
    axis = either("axis", axis, "reduction_axes", reduction_axes)
    return sparse.reduce_sum(sp_input, axis, either("keepdims", keepdims, "keep_dims", keep_dims))


def sparse_reduce_sum_sparse(
    sp_input: Any,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    reduction_axes: TensorLike = None,
    keep_dims: bool | None = None,
) -> Any:
    """`tenon.sparse.reduce_sum` with a sparse result."""
    axis = either("axis", axis, "reduction_axes", reduction_axes)
    return sparse.reduce_sum(
        sp_input, axis, either("keepdims", keepdims, "keep_dims", keep_dims), True
    )


def sparse_reduce_max(
    sp_input: Any,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    reduction_axes: TensorLike = None,
    keep_dims: bool | None = None,
) -> Any:
    """`tenon.sparse.reduce_max` with a dense result."""
    axis = either("axis", axis, "reduction_axes", reduction_axes)
    return sparse.reduce_max(sp_input, axis, either("keepdims", keepdims, "keep_dims", keep_dims))


def sparse_reduce_max_sparse(
    sp_input: Any,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    reduction_axes: TensorLike = None,
    keep_dims: bool | None = None,
) -> Any:
    """`tenon.sparse.reduce_max` with a sparse result."""
    axis = either("axis", axis, "reduction_axes", reduction_axes)
    return sparse.reduce_max(
        sp_input, axis, either("keepdims", keepdims, "keep_dims", keep_dims), True
    )


def sparse_segment_sum(
    data: Any,
    indices: TensorLike,
    segment_ids: TensorLike,
    name: Name = None,
    num_segments: TensorLike = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """`tenon.sparse.segment_sum`, with the older arguments."""
    return segments.sparse_segment_sum(**locals())


def sparse_segment_mean(
    data: Any,
    indices: TensorLike,
    segment_ids: TensorLike,
    name: Name = None,
    num_segments: TensorLike = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """`tenon.sparse.segment_mean`, with the older arguments."""
    return segments.sparse_segment_mean(**locals())


def sparse_segment_sqrt_n(
    data: Any,
    indices: TensorLike,
    segment_ids: TensorLike,
    name: Name = None,
    num_segments: TensorLike = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """`tenon.sparse.segment_sqrt_n`, with the older arguments."""
    return segments.sparse_segment_sqrt_n(**locals())
