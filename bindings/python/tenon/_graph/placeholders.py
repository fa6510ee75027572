"""The inputs of a graph."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context, convert
from tenon._core.shapes import as_shape
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """Returns a tensor that each `Session.run` must feed. None leaves a shape or dimension open."""
    if context.executing_eagerly():
        raise RuntimeError(
            "a placeholder needs a graph: use `with tf.Graph().as_default()`, or call "
            "tf.compat.v1.disable_eager_execution()"
        )
    return raw_ops.Placeholder(dtype=dtype, shape=as_shape(shape), name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """Returns a tensor that is `input` unless it is fed."""
    return raw_ops.PlaceholderWithDefault(input=input, shape=as_shape(shape), name=name)


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """Returns a sparse tensor to feed with a SparseTensorValue, or with its three parts."""

    def part(suffix: str) -> str | None:
        return name and f"{name}/{suffix}"

    if convert.is_tensor(shape):
        shape = convert.constant_value(shape)
    known = as_shape(None if shape is None else [None if d == -1 else d for d in shape])
    values = placeholder(dtype, [None], part("values"))
    indices = placeholder(dtypes.int64, [None, known.rank], part("indices"))
    if known.is_fully_defined():
        default = convert.constant(known.as_list(), dtypes.int64)
        dense_shape = placeholder_with_default(default, [known.rank], part("shape"))
    else:
        dense_shape = placeholder(dtypes.int64, [known.rank], part("shape"))
    result = SparseTensor(indices, values, dense_shape)
    result.set_shape(known)
    return result
