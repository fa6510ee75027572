"""Updates of variables as functions. Each gives the variable's new value."""

from typing import Any

from tenon import raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._ops.base import Name, TensorLike


def _is_reference(ref: Any) -> bool:
    return bool(ref.dtype._is_ref_dtype)


def _scatter(kind: str, ref: Any, indices: Any, updates: Any, locking: bool, name: Name) -> Any:
    if _is_reference(ref):
        op = getattr(raw_ops, "Scatter" + kind.title().replace("_", ""))
        return op(ref=ref, indices=indices, updates=updates, use_locking=locking, name=name)
    update, updates = getattr(ref, f"scatter_{kind}"), convert_to_tensor(updates, ref.dtype)
    if kind.startswith("nd_"):
        return update(indices, updates, name=name)
    return update(IndexedSlices(updates, convert_to_tensor(indices)), name=name)


def assign(
    ref: Any,
    value: TensorLike,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: Name = None,
) -> Any:
    """Replaces a variable's value."""
    if not _is_reference(ref):
        return ref.assign(value, name=name)
    return raw_ops.Assign(**locals())


def assign_add(
    ref: Any, value: TensorLike, use_locking: bool | None = None, name: Name = None
) -> Any:
    """Adds to a variable."""
    return raw_ops.AssignAdd(**locals()) if _is_reference(ref) else ref.assign_add(value, name=name)


def assign_sub(
    ref: Any, value: TensorLike, use_locking: bool | None = None, name: Name = None
) -> Any:
    """Subtracts from a variable."""
    return raw_ops.AssignSub(**locals()) if _is_reference(ref) else ref.assign_sub(value, name=name)


def scatter_update(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = True, name: Name = None
) -> Any:
    """Replaces a variable's rows at `indices`."""
    return _scatter("update", ref, indices, updates, use_locking, name)


def scatter_add(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Adds to a variable's rows at `indices`."""
    return _scatter("add", ref, indices, updates, use_locking, name)


def scatter_sub(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Subtracts from a variable's rows at `indices`."""
    return _scatter("sub", ref, indices, updates, use_locking, name)


def scatter_mul(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Multiplies a variable's rows at `indices`."""
    return _scatter("mul", ref, indices, updates, use_locking, name)


def scatter_div(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Divides a variable's rows at `indices`."""
    return _scatter("div", ref, indices, updates, use_locking, name)


def scatter_min(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Lowers a variable's rows at `indices`."""
    return _scatter("min", ref, indices, updates, use_locking, name)


def scatter_max(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Raises a variable's rows at `indices`."""
    return _scatter("max", ref, indices, updates, use_locking, name)


def scatter_nd_update(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = True, name: Name = None
) -> Any:
    """Replaces a variable's slices at the coordinates `indices`."""
    return _scatter("nd_update", ref, indices, updates, use_locking, name)


def scatter_nd_add(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Adds to a variable's slices at the coordinates `indices`."""
    return _scatter("nd_add", ref, indices, updates, use_locking, name)


def scatter_nd_sub(
    ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: Name = None
) -> Any:
    """Subtracts from a variable's slices at the coordinates `indices`."""
    return _scatter("nd_sub", ref, indices, updates, use_locking, name)


def count_up_to(ref: Any, limit: int, name: Name = None) -> Any:
    """Adds 1 and gives the value from before, or raises OutOfRangeError at `limit`."""
    return ref.count_up_to(limit)
