"""Jacobians, from one backward pass for each element of the target."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import raw_ops
from tenon._core import convert
from tenon._core.tensor import EagerTensor, Tensor

# Takes a weight for each element of the target, and gives each source's gradient or None.
Backward = Callable[[Tensor], Sequence[Any]]

# A graph gets a copy of the backward pass for each of this many elements, and a loop for more.
_MAX_UNROLLED = 16


def _concat(*vectors: Any) -> Tensor:
    return raw_ops.ConcatV2(values=list(vectors), axis=0)


def _dense(gradients: Sequence[Any]) -> list[Tensor | None]:
    return [None if item is None else convert.convert_to_tensor(item) for item in gradients]


def _rows_in_a_loop(
    backward: Backward, seed: Callable[[Tensor], Tensor], target: Tensor, size: Tensor
) -> list[Tensor | None]:
    """Builds the backward pass once, and calls it as a function of its seed."""
    from tenon._graph.gradients import _recompute
    from tenon._graph.loops import while_loop
    from tenon._graph.tensor_array import TensorArray

    blank: Any = raw_ops.ZerosLike(x=target)

    def stack(gradient: Tensor) -> Tensor:
        def add_row(index: Tensor, rows: TensorArray) -> tuple[Tensor, TensorArray]:
            return index + 1, rows.write(index, _recompute(gradient, blank, seed(index)))

        empty = TensorArray(gradient.dtype, size, element_shape=gradient.shape)
        return while_loop(lambda index, _: index < size, add_row, (0, empty))[1].stack()  # type: ignore[no-any-return]

    return [None if gradient is None else stack(gradient) for gradient in _dense(backward(blank))]


def compute(
    backward: Backward, target: Tensor, sources: Sequence[Any], batch_dims: int, gives_zeros: bool
) -> list[Tensor | None]:
    """Returns a Jacobian for each source. `batch_dims`, 0 or 1, counts the axes that they share."""
    target_shape = raw_ops.Shape(input=target)
    element_shape = target_shape[batch_dims:]
    count = target.shape[batch_dims:].num_elements()
    size = raw_ops.Prod(input=element_shape, axis=0)

    def seed(index: Any) -> Tensor:
        one_hot = raw_ops.OneHot(indices=index, depth=size, on_value=1.0, off_value=0.0)
        weights = raw_ops.Reshape(tensor=one_hot, shape=element_shape)
        weights = raw_ops.BroadcastTo(input=weights, shape=target_shape)
        return raw_ops.Cast(x=weights, DstT=target.dtype.base_dtype)

    if count is not None and (count <= _MAX_UNROLLED or isinstance(target, EagerTensor)):
        rows = [_dense(backward(seed(index))) for index in range(count or 1)]
        stacks = [None if row[0] is None else raw_ops.Pack(values=row) for row in zip(*rows)]
    else:
        stacks = _rows_in_a_loop(backward, seed, target, size)

    results: list[Tensor | None] = []
    for source, stack in zip(sources, stacks):
        if stack is None and not gives_zeros:
            results.append(None)
            continue
        shape = _concat(target_shape, raw_ops.Shape(input=source)[batch_dims:])
        if stack is None or count == 0:
            dtype = source.dtype.base_dtype
            result = raw_ops.Fill(dims=shape, value=raw_ops.Cast(x=0, DstT=dtype))
        else:
            if batch_dims:
                axes = raw_ops.Range(start=2, limit=raw_ops.Rank(input=stack), delta=1)
                stack = raw_ops.Transpose(x=stack, perm=_concat([1, 0], axes))
            result = raw_ops.Reshape(tensor=stack, shape=shape)
        result.set_shape(target.shape + source.shape[batch_dims:])
        results.append(result)
    return results
