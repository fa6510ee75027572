"""Gradients within a graph."""

from collections.abc import Sequence
from typing import Any

from tenon import dtypes, errors, raw_ops
from tenon._core import context, convert
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.tape import UnconnectedGradients
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.func_graph import FuncGraph
from tenon._graph.graph import Graph
from tenon._graph.loops import while_loop
from tenon._graph.operation import SymbolicTensor, handle_data_of
from tenon._graph.scopes import graph_of
from tenon._graph.subgraphs import function_of, unique_function_name
from tenon._graph.tensor_array import TensorArray


class AggregationMethod:
    """Ways to sum several gradients of one tensor. Tenon has one, and accepts all."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _source(graph: Graph, value: Any) -> SymbolicTensor | None:
    """Returns the tensor of the graph that stands for it, or None if the graph never used it."""
    tensor = value.handle if isinstance(value, Variable) else value
    if not isinstance(tensor, Tensor):
        tensor = convert.convert_to_tensor(tensor)
    if isinstance(graph, FuncGraph):
        return graph.find_capture(tensor)
    return graph.capture(tensor)


def _weight(graph: Graph, y: Tensor, weight: Any) -> list[tuple[int, int]]:
    if weight is None:
        if y.dtype.is_complex:
            raise TypeError(f"{y!r} is complex, so its gradient needs a value in grad_ys")
        return []
    if isinstance(weight, IndexedSlices) and weight.dense_shape is not None:
        parts = [weight.values, weight.indices, weight.dense_shape]
    else:
        parts = [convert.convert_to_tensor(weight, dtype_hint=y.dtype.base_dtype)]
    if y.dtype is not dtypes.resource and parts[0].dtype.base_dtype is not y.dtype.base_dtype:
        raise TypeError(f"{y!r} cannot have a gradient of {parts[0].dtype.name}")
    return [graph.capture(part)._endpoint for part in parts]


def _zeros_like(x: Any) -> Tensor:
    if x.dtype is dtypes.resource:
        x = raw_ops.ReadVariableOp(resource=x, dtype=handle_data_of(x)[0][1])
    return raw_ops.ZerosLike(x=x)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Adds the gradient of the sum of `ys` with respect to each of `xs` to the graph.

    A gradient is a tensor, an IndexedSlices, or None if no `y` depends on that `x`.

    Args:
        ys: A tensor or a list of them.
        xs: A tensor or a variable, or a list of them.
        grad_ys: A weight for each of `ys`, by default ones.
        name: The scope of the new operations.
        gate_gradients: Ignored, since operations run one after another.
        aggregation_method: Ignored.
        stop_gradients: Tensors that count as constants.
        unconnected_gradients: "zero" gives zeros in place of None.
    """
    ys, xs = _as_list(ys), _as_list(xs)
    if (graph := graph_of(ys) if not context.executing_eagerly() else None) is None:
        raise RuntimeError("tf.gradients needs a graph; in eager execution use tf.GradientTape")
    zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    weights = [None] * len(ys) if grad_ys is None else _as_list(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"there are {len(ys)} ys, but {len(weights)} grad_ys")
    graph._check_not_finalized()
    with graph.as_default(), graph.name_scope(name or "gradients") as scope:
        targets = [graph.capture(convert.convert_to_tensor(y)) for y in ys]
        sources = [_source(graph, x) for x in xs]
        stops = [
            _source(graph, x) for x in _as_list([] if stop_gradients is None else stop_gradients)
        ]
        try:
            found = graph._native.add_gradients(
                scope.removesuffix("/"),
                [y._endpoint for y in targets],
                [_weight(graph, y, weight) for y, weight in zip(targets, weights)],
                [x._endpoint for x in sources if x is not None],
                [x._endpoint for x in stops if x is not None],
            )
        except errors.NotFoundError as error:
            raise LookupError(error.message) from None
        except errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None
        finally:
            graph._adopt_operations()

        results: list[Any] = []
        remaining = iter(found)
        for x, source in zip(xs, sources):
            parts = [] if source is None else [graph._tensor(each) for each in next(remaining)]
            if not parts:
                results.append(_zeros_like(x) if zeros else None)
            elif len(parts) > 1:
                results.append(IndexedSlices(*parts))
            else:
                if x.dtype is not dtypes.resource and x.shape.is_compatible_with(parts[0].shape):
                    parts[0].set_shape(x.shape)
                results.append(parts[0])
        return results


def gradients_v1(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """As `tf.gradients`. There is one device, so `colocate_gradients_with_ops` changes nothing."""
    return gradients(ys, xs, grad_ys, name, False, None, stop_gradients, unconnected_gradients)


def _hessian(gradient: Tensor, x: Any) -> Tensor:
    """Each row comes from one call, within a loop, of the gradient's own gradient."""
    flat = raw_ops.Reshape(tensor=gradient, shape=[-1])
    size, shape = raw_ops.Size(input=flat), raw_ops.Shape(input=gradient)
    weight: Any = raw_ops.ZerosLike(x=flat)
    row = convert.convert_to_tensor(gradients(flat, x, weight, unconnected_gradients="zero")[0])

    def add_row(index: Tensor, rows: TensorArray) -> tuple[Tensor, TensorArray]:
        one, zero = convert.constant(1, flat.dtype), convert.constant(0, flat.dtype)
        unit = raw_ops.OneHot(indices=index, depth=size, on_value=one, off_value=zero)
        return index + 1, rows.write(index, _recompute(row, weight, unit))

    _, rows = while_loop(lambda index, _: index < size, add_row, (0, TensorArray(flat.dtype, size)))
    both = raw_ops.ConcatV2(values=[shape, shape], axis=0)
    return raw_ops.Reshape(tensor=rows.stack(), shape=both)


def _recompute(result: Any, source: SymbolicTensor, value: Tensor) -> Tensor:
    """Computes `result` again in the current graph, with `value` in place of `source`."""
    graph = source.graph
    body = {source.op: None}
    for op in graph.get_operations()[source.op._index + 1 :]:
        if any(tensor.op in body for tensor in op.inputs) or body.keys() & op.control_inputs:
            body[op] = None
    del body[source.op]
    # Whatever else those operations read or wait for has been computed outside.
    read = [tensor for op in body for tensor in op.inputs if tensor.op not in body]
    others = {tensor._endpoint: tensor for tensor in [*read, result] if tensor.op not in body}
    others.pop(source._endpoint, None)
    name = unique_function_name("hessian_row")
    function = function_of(graph, name, list(body), [source, *others.values()], [result])
    captures = [value, *others.values()]
    return ConcreteFunction(function, captures, structured_outputs=result)()  # type: ignore[no-any-return]


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str = "hessians",
) -> list[Tensor]:
    """Adds the second derivatives of the sum of `ys` for each `x`, of shape `x.shape + x.shape`."""
    sources: Sequence[Any] = _as_list(xs)
    firsts = gradients(ys, sources, name=name)
    return [_hessian(convert.convert_to_tensor(first), x) for first, x in zip(firsts, sources)]


def hessians_v1(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> list[Tensor]:
    """As `tf.hessians`, with the arguments in another order."""
    return hessians(ys, xs, name=name)
