"""What the everyday functions share: scopes, static shapes and argument handling."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.context import current_graph
from tenon._core.convert import constant_value, convert_to_tensor
from tenon._core.tensor import EagerTensor, Tensor

TensorLike: TypeAlias = Any  # Whatever `convert_to_tensor` takes.
DTypeLike: TypeAlias = Any  # Whatever `as_dtype` takes.
Name: TypeAlias = str | None
Dim: TypeAlias = Any  # An int where it is known, and otherwise an int32 scalar tensor.

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NO_SCOPE = nullcontext()


def op_scope(name: Name, default: str) -> AbstractContextManager[Name]:
    """Groups a function's nodes in a graph. An op given the yielded name is named as the group."""
    graph = current_graph()
    return _NO_SCOPE if graph is None else graph.name_scope(name or default)


def static_value(value: TensorLike) -> Any:
    """`value` as a NumPy value, or None if it is only known when a graph runs."""
    if isinstance(value, EagerTensor):
        return np.asarray(value.numpy())
    if isinstance(value, Tensor):
        known = constant_value(value)
        return None if known is None else np.asarray(known)
    if isinstance(value, list | tuple):
        parts = [static_value(part) for part in value]
        return None if any(part is None for part in parts) else np.array(parts)
    if hasattr(value, "read_value"):
        return value.numpy() if current_graph() is None else None
    return None if value is None else np.asarray(value)


def static_ints(value: TensorLike) -> list[int | None] | None:
    """What is known of each entry of a vector of sizes, or None if not even its length is."""
    if isinstance(value, list | tuple):
        return [None if (known := static_value(entry)) is None else int(known) for entry in value]
    known = static_value(value)
    if known is None and isinstance(value, Tensor) and value.shape.rank == 1:
        partly = value._value_as_shape()  # type: ignore[attr-defined]
        return None if partly.rank is None else list(partly)
    return None if known is None else [int(entry) for entry in np.ravel(known)]


def known_rank(x: Any, what: str) -> int:
    """The rank of `x`, which `what` cannot do without."""
    rank: int | None = x.shape.rank
    if rank is None:
        raise ValueError(f"{what} needs a tensor whose rank is known")
    return rank


def rank_of(x: Tensor) -> Dim:
    rank = x.shape.rank
    return raw_ops.Rank(input=x) if rank is None else rank


def dim_of(x: Tensor, axis: int) -> Dim:
    size = None if x.shape.rank is None else x.shape[axis]
    return raw_ops.Shape(input=x)[axis] if size is None else size


def dims_of(x: Any, what: str = "this function") -> list[Dim]:
    """Every dimension of a tensor of known rank."""
    known_rank(x, what)
    sizes = x.shape.as_list()
    if None not in sizes:
        return list(sizes)
    dynamic = raw_ops.Shape(input=x)
    return [dynamic[axis] if size is None else size for axis, size in enumerate(sizes)]


def shape_of(x: Tensor) -> Tensor:
    """The shape as an int32 vector: a constant where it is known."""
    if x.shape.is_fully_defined():
        return convert_to_tensor(np.array(x.shape.as_list(), np.int32))
    return raw_ops.Shape(input=x)


def join_shapes(*parts: TensorLike) -> Tensor:
    """Concatenates vectors and lists of sizes into one int32 vector."""
    vectors = [convert_to_tensor(part, dtype_hint=dtypes.int32) for part in parts]
    vectors = [
        vector if vector.dtype == dtypes.int32 else raw_ops.Cast(x=vector, DstT=dtypes.int32)
        for vector in vectors
    ]
    return raw_ops.ConcatV2(values=vectors, axis=0)


def replace_last_axes(x: Tensor, count: int, inner: Sequence[Dim], values: Tensor) -> Tensor:
    """`values` in the shape of `x`, with the sizes `inner` in place of its last `count`."""
    if x.shape.rank is None:
        return raw_ops.Reshape(tensor=values, shape=join_shapes(shape_of(x)[:-count], inner))
    return raw_ops.Reshape(tensor=values, shape=[*dims_of(x)[:-count], *inner])


def with_shape(x: Tensor, shape: Any) -> Tensor:
    """Tells a graph what it cannot infer about the shape of `x`."""
    if not isinstance(x, EagerTensor):
        x.set_shape(shape)
    return x


def positive_axis(axis: int, rank: int, what: str = "axis") -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"{what} is {axis}, but must be in [{-rank}, {rank})")
    return axis % rank


def convert_together(values: Sequence[TensorLike]) -> list[Tensor]:
    """Converts `values`, in the dtype of the first tensor among them or else of the first one."""
    dtypes_found = (getattr(value, "dtype", None) for value in values)
    hint = next((each for each in dtypes_found if isinstance(each, dtypes.DType)), None)
    tensors = []
    for value in values:
        tensors.append(convert_to_tensor(value, dtype_hint=hint))
        hint = hint or tensors[0].dtype
    return tensors


def either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that has two spellings."""
    if old_value is None:
        return value
    if value is not None:
        raise ValueError(f"give either {name} or {old_name}, not both")
    return old_value


def one_of(what: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{what} is {value!r}, but must be one of {list(choices)}")


def choose(condition: TensorLike, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`cond`, which builds just one branch if the condition is known."""
    known = static_value(condition)
    if known is not None:
        return if_true() if known else if_false()
    import tenon  # Control flow is built on graphs, which an eager program never loads.

    return tenon.cond(condition, if_true, if_false)


def loop(
    condition: Callable[..., Any], body: Callable[..., Any], values: Any, **options: Any
) -> Any:
    """`while_loop`, which eagerly needs no graph."""
    if current_graph() is not None:
        import tenon

        return tenon.while_loop(condition, body, values, **options)
    while condition(*values):
        values = body(*values)
    return values


def described(function: _Function, name: str, doc: str) -> _Function:
    """Gives a function that a factory made its public name and its docstring."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function
