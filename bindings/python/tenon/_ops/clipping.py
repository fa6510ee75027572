"""Limits on values and norms. IndexedSlices stay sparse."""

from collections.abc import Sequence
from typing import Any, cast as typed

from tenon import raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.tensor import Tensor
from tenon._ops.base import Name, TensorLike, op_scope
from tenon._ops.casting import cast
from tenon._ops.reductions import reduce_sum


def _values(t: TensorLike) -> Tensor:
    return convert_to_tensor(t.values if isinstance(t, IndexedSlices) else t)


def _like(t: TensorLike, values: Tensor) -> Tensor:
    if isinstance(t, IndexedSlices):
        return typed(Tensor, IndexedSlices(values, t.indices, t.dense_shape))
    return values


def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: Name = None
) -> Tensor:
    """Moves each element into the range between the two bounds."""
    with op_scope(name, "clip_by_value") as name:
        values = _values(t)
        capped = raw_ops.Minimum(x=values, y=clip_value_max)
        clipped = raw_ops.Maximum(x=capped, y=clip_value_min, name=name)
        values.shape.assert_is_compatible_with(clipped.shape)
        return _like(t, clipped)


def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: TensorLike = None, name: Name = None
) -> Tensor:
    """Scales `t` down until its L2 norm along `axes` is at most `clip_norm`."""
    with op_scope(name, "clip_by_norm") as name:
        values = _values(t)
        squares = reduce_sum(values * values, axes, keepdims=True)
        # The root's gradient is infinite at zero, so a zero never reaches it.
        positive = squares > 0
        root = raw_ops.Sqrt(x=raw_ops.SelectV2(condition=positive, t=squares, e=1))
        norm = raw_ops.SelectV2(condition=positive, t=root, e=squares)
        scaled = values * clip_norm
        values.shape.assert_is_compatible_with(scaled.shape)
        return _like(
            t, raw_ops.RealDiv(x=scaled, y=raw_ops.Maximum(x=norm, y=clip_norm), name=name)
        )


def _check_sequence(t_list: Any) -> None:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a sequence of tensors, not {type(t_list).__name__}")


def global_norm(t_list: Sequence[TensorLike], name: Name = None) -> Tensor:
    """The L2 norm of all the elements of several tensors. None entries are ignored."""
    _check_sequence(t_list)
    with op_scope(name, "global_norm"):
        halves = [raw_ops.L2Loss(t=_values(t)) for t in t_list if t is not None]
        return raw_ops.Sqrt(x=reduce_sum(halves) * 2, name="global_norm")


def clip_by_global_norm(
    t_list: Sequence[TensorLike],
    clip_norm: TensorLike,
    use_norm: TensorLike = None,
    name: Name = None,
) -> tuple[list[Any], Tensor]:
    """Scales all tensors alike until `global_norm` is at most `clip_norm`. Also gives that norm."""
    _check_sequence(t_list)
    norm = global_norm(t_list, name) if use_norm is None else convert_to_tensor(use_norm)
    with op_scope(name, "clip_by_global_norm"):
        limit = convert_to_tensor(clip_norm, norm.dtype)
        # The difference makes everything NaN when the norm is not finite.
        scale = limit * raw_ops.Minimum(x=1 / norm, y=1 / limit) + (norm - norm)
        clipped = [None if t is None else _like(t, _scaled(_values(t), scale)) for t in t_list]
    return clipped, norm


def _scaled(values: Tensor, scale: Tensor) -> Tensor:
    return values * cast(scale, values.dtype)
