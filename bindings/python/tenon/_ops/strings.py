"""Functions of string tensors. Those that work element by element also take ragged ones."""

import math
from collections.abc import Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops import array, creation
from tenon._ops.base import DTypeLike, Name, TensorLike, dims_of, op_scope
from tenon._ops.ragged import RaggedTensor, map_flat_values
from tenon._ops.reductions import all_axes
from tenon.errors import UnimplementedError


def _each(op: Any, x: Any, keyword: str = "input", **arguments: Any) -> Tensor:
    result: Any
    if isinstance(x, RaggedTensor):
        result = x.with_flat_values(op(**{keyword: x.flat_values}, **arguments))
    else:
        result = op(**{keyword: x}, **arguments)
    tensor: Tensor = result
    return tensor


def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: Name = None,
) -> Tensor:
    """Each element as text, padded to `width` with `fill`."""
    style = {"precision": precision, "scientific": scientific, "shortest": shortest}
    return _each(raw_ops.AsString, input, "input", width=width, fill=fill, name=name, **style)


def to_number(input: TensorLike, out_type: DTypeLike = dtypes.float32, name: Name = None) -> Tensor:
    """Reads each string as a number."""
    return _each(raw_ops.StringToNumber, input, "string_tensor", out_type=out_type, name=name)


def length(input: TensorLike, unit: str = "BYTE", name: Name = None) -> Tensor:
    """The length of each string, in BYTE or UTF8_CHAR units."""
    return _each(raw_ops.StringLength, input, unit=unit, name=name)


def lower(input: TensorLike, encoding: str = "", name: Name = None) -> Tensor:
    """Each string in lower case: of ASCII letters, or of all if `encoding` is "utf-8"."""
    return _each(raw_ops.StringLower, input, encoding=encoding, name=name)


def upper(input: TensorLike, encoding: str = "", name: Name = None) -> Tensor:
    """Each string in upper case: of ASCII letters, or of all if `encoding` is "utf-8"."""
    return _each(raw_ops.StringUpper, input, encoding=encoding, name=name)


def strip(input: TensorLike, name: Name = None) -> Tensor:
    """Each string without white space at its ends."""
    return _each(raw_ops.StringStrip, input, name=name)


def substr(
    input: TensorLike, pos: TensorLike, len: TensorLike, unit: str = "BYTE", name: Name = None
) -> Tensor:
    """Up to `len` units of each string from `pos`, which counts from the end if negative."""
    return _each(raw_ops.Substr, input, pos=pos, len=len, unit=unit, name=name)


def regex_full_match(input: TensorLike, pattern: TensorLike, name: Name = None) -> Tensor:
    """Whether each whole string matches an RE2 pattern."""
    op = (
        raw_ops.StaticRegexFullMatch if isinstance(pattern, str | bytes) else raw_ops.RegexFullMatch
    )
    return _each(op, input, pattern=pattern, name=name)


def regex_replace(
    input: TensorLike,
    pattern: TensorLike,
    rewrite: TensorLike,
    replace_global: bool = True,
    name: Name = None,
) -> Tensor:
    """Replaces every match of an RE2 pattern, or the first. `rewrite` may refer to groups."""
    is_static = isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes)
    op = raw_ops.StaticRegexReplace if is_static else raw_ops.RegexReplace
    return _each(
        op, input, pattern=pattern, rewrite=rewrite, replace_global=replace_global, name=name
    )


def to_hash_bucket(input: TensorLike, num_buckets: int, name: Name = None) -> Tensor:
    """Hashes each string to an integer below `num_buckets`, with TensorFlow's oldest hash."""
    return _each(
        raw_ops.StringToHashBucket, input, "string_tensor", num_buckets=num_buckets, name=name
    )


def to_hash_bucket_fast(input: TensorLike, num_buckets: int, name: Name = None) -> Tensor:
    """Hashes each string to an integer below `num_buckets`, with FarmHash."""
    return _each(raw_ops.StringToHashBucketFast, input, num_buckets=num_buckets, name=name)


def to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Sequence[int], name: Name = None
) -> Tensor:
    """Hashes each string to an integer below `num_buckets`, with SipHash and a two-part key."""
    return _each(
        raw_ops.StringToHashBucketStrong, input, num_buckets=num_buckets, key=key, name=name
    )


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: Name = None
) -> Tensor:
    """`template` with each placeholder replaced by a printed tensor."""
    inputs = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if template.count(placeholder) != len(inputs):
        raise ValueError(f"{template!r} does not have {len(inputs)} placeholders")
    return raw_ops.StringFormat(
        inputs=inputs, template=template, placeholder=placeholder, summarize=summarize, name=name
    )


def join(inputs: Sequence[TensorLike], separator: str = "", name: Name = None) -> Tensor:
    """Joins the corresponding elements of several tensors, any of which may be a scalar."""
    joined: Tensor = map_flat_values(
        raw_ops.StringJoin, inputs=inputs, separator=separator, name=name
    )
    return joined


def reduce_join(
    inputs: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    separator: str = "",
    name: Name = None,
) -> Tensor:
    """Joins the strings along one axis, a list of axes, or all of them."""
    if isinstance(inputs, RaggedTensor):
        if axis is None:
            return reduce_join(inputs.flat_values, None, keepdims, separator, name)
        if axis not in (-1, len(inputs.shape) - 1):
            raise UnimplementedError(None, None, "ragged reduce_join along an outer axis")
        joined: Any
        if len(inputs.shape) > 2:
            joined = inputs.with_values(reduce_join(inputs.values, -1, keepdims, separator))
        else:
            joined = unsorted_segment_join(
                inputs.values, inputs.value_rowids(), inputs.nrows(), separator
            )
            joined = joined[:, None] if keepdims else joined
        tensor: Tensor = joined
        return tensor
    x = convert_to_tensor(inputs)
    return raw_ops.ReduceJoin(
        inputs=x,
        reduction_indices=all_axes(x) if axis is None else axis,
        keep_dims=bool(keepdims),
        separator=separator,
        name=name,
    )


def unsorted_segment_join(
    inputs: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    separator: str = "",
    name: Name = None,
) -> Tensor:
    """Joins the strings that share each id."""
    return raw_ops.UnsortedSegmentJoin(
        inputs=inputs,
        segment_ids=segment_ids,
        num_segments=num_segments,
        separator=separator,
        name=name,
    )


def _in_pieces(x: Any, cut: Any) -> list[Any]:
    """Adds a ragged axis. `cut` does that to a vector, as which an unknown rank counts."""
    if not isinstance(x, RaggedTensor):
        x = convert_to_tensor(x, dtypes.string)
        rank = 1 if x.shape.rank is None else x.shape.rank
        if rank < 2:
            return [each.values for each in cut(x[None])] if rank == 0 else list(cut(x))
        x = RaggedTensor.from_tensor(x, ragged_rank=rank - 1)
    return [x.with_values(each) for each in _in_pieces(x.values, cut)]


def _ragged(parts: Any) -> list[RaggedTensor]:
    return [RaggedTensor.from_sparse(SparseTensor(*parts))]


def split(input: TensorLike, sep: TensorLike = None, maxsplit: int = -1, name: Name = None) -> Any:
    """Cuts each string at `sep`, or at runs of white space, which adds a ragged axis."""

    def cut(x: Tensor) -> list[RaggedTensor]:
        return _ragged(
            raw_ops.StringSplitV2(input=x, sep="" if sep is None else sep, maxsplit=maxsplit)
        )

    with op_scope(name, "StringSplit"):
        return _in_pieces(input, cut)[0]


def bytes_split(input: TensorLike, name: Name = None) -> Any:
    """Cuts each string into its bytes, which adds a ragged axis."""

    def cut(x: Tensor) -> list[RaggedTensor]:
        return _ragged(raw_ops.StringSplit(input=x, delimiter="", skip_empty=False))

    with op_scope(name, "StringsByteSplit"):
        return _in_pieces(input, cut)[0]


def _decode(
    op: Any, x: Any, encoding: str, errors: str, replacement: int, controls: bool
) -> list[Any]:
    def cut(vector: Tensor) -> list[RaggedTensor]:
        splits, *results = op(
            input=vector,
            input_encoding=encoding,
            errors=errors,
            replacement_char=replacement,
            replace_control_characters=controls,
        )
        return [RaggedTensor(result, splits) for result in results]

    return _in_pieces(x, cut)


def unicode_decode(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: Name = None,
) -> Any:
    """The code points of each string. `errors` is "strict", "replace" or "ignore"."""
    with op_scope(name, "UnicodeDecode"):
        options = input_encoding, errors, replacement_char, replace_control_characters
        return _decode(raw_ops.UnicodeDecode, input, *options)[0]


def unicode_decode_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: Name = None,
) -> tuple[Any, Any]:
    """`unicode_decode`, and the byte at which each code point starts."""
    with op_scope(name, "UnicodeDecodeWithOffsets"):
        options = input_encoding, errors, replacement_char, replace_control_characters
        points, offsets = _decode(raw_ops.UnicodeDecodeWithOffsets, input, *options)
        return points, offsets


def unicode_encode(
    input: TensorLike,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: Name = None,
) -> Any:
    """Makes a string of the code points along the last axis."""
    options = output_encoding, errors, replacement_char, name
    if not isinstance(input, RaggedTensor):
        x = convert_to_tensor(input, dtypes.int32)
        *outer, width = dims_of(x, "unicode_encode")
        rows = RaggedTensor.from_tensor(array.reshape(x, [math.prod(outer), width]))
        return array.reshape(unicode_encode(rows, *options), creation.shape_tensor(outer))
    if len(input.shape) > 2:
        return input.with_values(unicode_encode(input.values, *options))
    return raw_ops.UnicodeEncode(
        input_values=input.values,
        input_splits=input.row_splits,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        name=name,
    )


def unicode_split_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: Name = None,
) -> tuple[Any, Any]:
    """`unicode_split`, and the byte at which each character starts."""
    options = input_encoding, errors, replacement_char
    with op_scope(name, "UnicodeSplitWithOffsets"):
        points, offsets = unicode_decode_with_offsets(input, *options)
        return map_flat_values(lambda x: unicode_encode(x[:, None], *options), points), offsets


def unicode_split(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: Name = None,
) -> Any:
    """Cuts each string into its characters, which adds a ragged axis."""
    return unicode_split_with_offsets(input, input_encoding, errors, replacement_char, name)[0]


def unicode_script(input: TensorLike, name: Name = None) -> Tensor:
    """ICU's number for the script of each code point."""
    return _each(raw_ops.UnicodeScript, input, name=name)


def unicode_transcode(
    input: TensorLike,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: Name = None,
) -> Tensor:
    """Each string in another encoding."""
    return _each(
        raw_ops.UnicodeTranscode,
        input,
        input_encoding=input_encoding,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
        name=name,
    )


def ngrams(
    data: TensorLike,
    ngram_width: int | Sequence[int],
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: Name = None,
) -> Any:
    """Joins each run of `ngram_width` neighbours along the last axis.

    `pad_values`, one string or a pair, extends the ends: by default by one less than the width.
    """
    widths = [ngram_width] if isinstance(ngram_width, int) else list(ngram_width)
    if min(widths) < 1 or (padding_width is not None and padding_width < 1):
        raise ValueError("ngram_width and padding_width must be positive")
    if padding_width is not None and pad_values is None:
        raise ValueError("padding_width needs pad_values")
    options = widths, separator, pad_values, padding_width, preserve_short_sequences, name
    if not isinstance(data, RaggedTensor):
        x = convert_to_tensor(data, dtypes.string)
        *outer, width = dims_of(x, "ngrams")
        rows = RaggedTensor.from_tensor(array.reshape(x, [math.prod(outer), width]))
        return array.reshape(ngrams(rows, *options).values, [*outer, -1])
    if len(data.shape) > 2:
        return data.with_values(ngrams(data.values, *options))
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    values, splits = raw_ops.StringNGrams(
        data=data.values,
        data_splits=data.row_splits,
        separator=separator,
        ngram_widths=widths,
        left_pad=left,
        right_pad=right,
        pad_width=0 if pad_values is None else padding_width or -1,
        preserve_short_sequences=preserve_short_sequences,
        name=name,
    )
    return RaggedTensor(values, splits)
