"""Assertions. Eagerly they raise at once; in a graph they are ops that fail when they run."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tenon import dtypes, errors, raw_ops
from tenon._core.context import current_graph
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops.array import rank as rank_tensor, shape as shape_tensor
from tenon._ops.base import DTypeLike, Name, TensorLike, convert_together, op_scope, static_value
from tenon._ops.reductions import reduce_all, reduce_any

# The op and the NumPy function that test each relation.
_RELATIONS: dict[str, tuple[str, Any]] = {
    "==": ("Equal", np.equal),
    "!=": ("NotEqual", np.not_equal),
    "<": ("Less", np.less),
    "<=": ("LessEqual", np.less_equal),
    ">": ("Greater", np.greater),
    ">=": ("GreaterEqual", np.greater_equal),
}


def after(checks: Sequence[Any], x: Tensor) -> Tensor:
    """`x`, which in a graph is only available once `checks` have passed."""
    graph = current_graph()
    if graph is None:
        return x
    with graph.control_dependencies([check for check in checks if check is not None]):
        return raw_ops.Identity(input=x)


def _passed(name: Name) -> Any:
    return None if current_graph() is None else raw_ops.NoOp(name=name)


def Assert(
    condition: TensorLike, data: Sequence[Any], summarize: int | None = None, name: Name = None
) -> Any:
    """Raises InvalidArgumentError, showing `data`, unless `condition` is true."""
    shown = [convert_to_tensor(item) for item in data]
    summarize = 3 if summarize is None else summarize
    return raw_ops.Assert(condition=condition, data=shown, summarize=summarize, name=name)


def check_relation(
    relation: str,
    x: TensorLike,
    y: TensorLike,
    message: Any,
    summarize: int | None,
    name: Name,
    data: Sequence[Any] | None = None,
) -> Any:
    """Asserts `x relation y`, while the graph is built if both are known by then."""
    op_type, compare = _RELATIONS[relation]
    with op_scope(name, "assert"):
        x, y = convert_together([x, y])
        holds = reduce_all(getattr(raw_ops, op_type)(x=x, y=y))
        if data is None:
            failure = f"The condition x {relation} y does not hold for every element."
            data = [*([] if message is None else [message]), failure, "x =", x, "y =", y]
        if current_graph() is not None:
            left, right = static_value(x), static_value(y)
            if left is not None and right is not None and not np.all(compare(left, right)):
                known = [item if isinstance(item, str) else static_value(item) for item in data]
                raise errors.InvalidArgumentError(None, None, " ".join(map(str, known)))
        return Assert(holds, data, summarize)


def assert_equal(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: Name = None,
) -> Any:
    """Asserts that `x == y` for every pair of elements."""
    return check_relation("==", x, y, message, summarize, name)


def assert_less(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: Name = None,
) -> Any:
    """Asserts that `x < y` for every pair of elements."""
    return check_relation("<", x, y, message, summarize, name)


def assert_less_equal(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: Name = None,
) -> Any:
    """Asserts that `x <= y` for every pair of elements."""
    return check_relation("<=", x, y, message, summarize, name)


def assert_greater(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: Name = None,
) -> Any:
    """Asserts that `x > y` for every pair of elements."""
    return check_relation(">", x, y, message, summarize, name)


def assert_greater_equal(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: Name = None,
) -> Any:
    """Asserts that `x >= y` for every pair of elements."""
    return check_relation(">=", x, y, message, summarize, name)


def assert_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: Name = None
) -> Any:
    """Asserts that `x < 0` for every element."""
    return check_relation("<", convert_to_tensor(x), 0, message, summarize, name)


def assert_non_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: Name = None
) -> Any:
    """Asserts that `x <= 0` for every element."""
    return check_relation("<=", convert_to_tensor(x), 0, message, summarize, name)


def assert_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: Name = None
) -> Any:
    """Asserts that `x > 0` for every element."""
    return check_relation(">", convert_to_tensor(x), 0, message, summarize, name)


def assert_non_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: Name = None
) -> Any:
    """Asserts that `x >= 0` for every element."""
    return check_relation(">=", convert_to_tensor(x), 0, message, summarize, name)


def assert_none_equal(
    x: TensorLike,
    y: TensorLike,
    summarize: int | None = None,
    message: Any = None,
    name: Name = None,
) -> Any:
    """Asserts that `x != y` for every pair of elements."""
    return check_relation("!=", x, y, message, summarize, name)


def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    message: Any = None,
    summarize: int | None = None,
    name: Name = None,
) -> Any:
    """Asserts that `abs(x - y) < atol + rtol * abs(y)`. Both default to 10 machine epsilons."""
    with op_scope(name, "assert_near"):
        x, y = convert_together([x, y])
        dtype = x.dtype.real_dtype
        epsilon = 2.0**-7 if dtype is dtypes.bfloat16 else np.finfo(dtype.as_numpy_dtype).eps
        rtol, atol = (
            convert_to_tensor(10 * float(epsilon) if each is None else each, dtype)
            for each in (rtol, atol)
        )
        near = reduce_all(abs(x - y) < atol + rtol * abs(y))
        data = [message or "", "x and y differ by more than the tolerance.", "x =", x, "y =", y]
        return Assert(near, data, summarize)


def _check_rank(x: Any, ranks: Sequence[Any], at_least: bool, message: Any, name: Name) -> Any:
    with op_scope(name, "assert_rank") as name:
        x = x if isinstance(x, SparseTensor) else convert_to_tensor(x)
        wanted = [convert_to_tensor(rank) for rank in ranks]
        for rank in wanted:
            assert_type(rank, dtypes.int32)
            if rank.shape.rank not in (0, None):
                raise ValueError(f"a rank must be a scalar, but has shape {rank.shape}")
        known = static_value(wanted)
        expectation = f"{message or ''} The rank must be {'at least' if at_least else 'one of'}"
        if x.shape.rank is not None and known is not None:
            if not np.any(x.shape.rank >= known if at_least else x.shape.rank == known):
                raise ValueError(f"{expectation} {known}, but the shape is {x.shape}".strip())
            return _passed(name)
        compare = raw_ops.GreaterEqual if at_least else raw_ops.Equal
        holds = reduce_any(compare(x=rank_tensor(x), y=wanted))
        return Assert(holds, [expectation, wanted, "but the shape is", shape_tensor(x)], 100)


def assert_rank(x: TensorLike, rank: TensorLike, message: Any = None, name: Name = None) -> Any:
    """Asserts that `x` has `rank` axes. A rank known to be wrong is a ValueError."""
    return _check_rank(x, [rank], False, message, name)


def assert_rank_at_least(
    x: TensorLike, rank: TensorLike, message: Any = None, name: Name = None
) -> Any:
    """Asserts that `x` has `rank` axes or more."""
    return _check_rank(x, [rank], True, message, name)


def assert_rank_in(
    x: TensorLike, ranks: Sequence[TensorLike], message: Any = None, name: Name = None
) -> Any:
    """Asserts that the rank of `x` is one of `ranks`."""
    return _check_rank(x, ranks, False, message, name)


def assert_scalar(tensor: TensorLike, message: Any = None, name: Name = None) -> None:
    """Raises ValueError unless `tensor` is known to be a scalar."""
    shape = convert_to_tensor(tensor).shape
    if shape.rank != 0:
        raise ValueError(f"{message or ''} Expected a scalar, but the shape is {shape}".strip())


def assert_type(
    tensor: TensorLike, tf_type: DTypeLike, message: Any = None, name: Name = None
) -> None:
    """Raises TypeError unless `tensor` has the dtype `tf_type`."""
    dtype = (tensor if isinstance(tensor, SparseTensor) else convert_to_tensor(tensor)).dtype
    if dtype != tf_type:
        raise TypeError(f"{message or ''} Expected {tf_type!r}, but got {dtype!r}".strip())


def assert_integer(x: TensorLike, message: Any = None, name: Name = None) -> None:
    """Raises TypeError unless `x` has an integer dtype."""
    dtype = convert_to_tensor(x).dtype
    if not dtype.is_integer:
        raise TypeError(f"{message or ''} Expected integers, but got {dtype!r}".strip())


def assert_same_float_dtype(
    tensors: Iterable[Any] | None = None, dtype: DTypeLike = None
) -> dtypes.DType:
    """The one float dtype of `tensors` and `dtype`, or float32 if nothing is given."""
    found = {tensor.dtype.base_dtype for tensor in tensors or () if tensor is not None}
    found |= set() if dtype is None else {dtypes.as_dtype(dtype)}
    if len(found) > 1 or not all(each.is_floating for each in found):
        raise ValueError(f"expected one float dtype, but got {sorted(found, key=repr)}")
    return next(iter(found), dtypes.float32)


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError unless `values` is a collection, rather than one tensor or string."""
    single = isinstance(values, Tensor | SparseTensor | np.ndarray | str | bytes)
    if single or not isinstance(values, Iterable):
        raise TypeError(f"expected a collection of values, but got {type(values).__name__}")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether `tensor` is a Tensor of numbers."""
    other = (dtypes.bool, dtypes.string, dtypes.resource, dtypes.variant)
    return isinstance(tensor, Tensor) and tensor.dtype not in other


def assert_shapes(
    shapes: Any,
    data: Sequence[Any] | None = None,
    summarize: int | None = None,
    message: Any = None,
    name: Name = None,
) -> Any:
    """Asserts that each pair's tensor has its shape, in which equal symbols are equal sizes.

    A size of None or "." is free. A leading `...` or "*" stands for any number of axes.
    """
    symbols: dict[Any, Any] = {}
    checks = []
    with op_scope(name, "assert_shapes") as name:
        for x, pattern in shapes.items() if isinstance(shapes, dict) else shapes:
            if pattern is None:
                continue
            x = x if isinstance(x, SparseTensor) else convert_to_tensor(x)
            entries = list(pattern)
            is_open = bool(entries) and entries[0] in (..., "*")
            entries = entries[is_open:]
            if any(entry in (..., "*") for entry in entries):
                raise ValueError(f"only the first entry of {pattern} may stand for many axes")
            ranks = [len(entries)] if is_open or len(entries) > 1 else [0, 1]
            checks.append(_check_rank(x, ranks, is_open, message, None))
            for axis, entry in enumerate(entries or [1] * (not is_open), -max(len(entries), 1)):
                if entry in (None, "."):
                    continue
                size = _size_or_one(x, axis)
                wanted = int(entry) if str(entry).isdigit() else symbols.setdefault(entry, size)
                failure = f"{message or ''} Axis {axis} of the shape {pattern} must have size"
                if not (isinstance(size, int) and isinstance(wanted, int)):
                    shown = data or [failure, wanted, "but has", size]
                    checks.append(Assert(raw_ops.Equal(x=size, y=wanted), shown, summarize))
                elif size != wanted:
                    raise ValueError(f"{failure} {wanted}, but the shape is {x.shape}".strip())
        graph = current_graph()
        if graph is None:
            return None
        with graph.control_dependencies(checks):
            return raw_ops.NoOp(name=name)


def _size_or_one(x: Any, axis: int) -> Any:
    """The size of a negative `axis`, where a scalar counts as a vector of one."""
    if x.shape.rank == 0:
        return 1
    if x.shape.rank is not None and x.shape[axis] is not None:
        return x.shape[axis]
    return raw_ops.ConcatV2(values=[[1], shape_tensor(x)], axis=0)[axis]


def check_numerics(tensor: TensorLike, message: str, name: Name = None) -> Tensor:
    """`tensor`, or InvalidArgumentError with `message` if it holds a NaN or an infinity."""
    return raw_ops.CheckNumerics(tensor=tensor, message=message, name=name)


def assert_all_finite(x: TensorLike, message: str, name: Name = None) -> Tensor:
    """`x`, or InvalidArgumentError with `message` if it holds a NaN or an infinity."""
    return check_numerics(x, message, name)
