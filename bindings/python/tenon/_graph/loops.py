"""Loops whose length depends on tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context, convert, nest
from tenon._core.shapes import TensorShape, as_shape, unknown_shape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor
from tenon._graph import call_types
from tenon._graph.func_graph import BranchGraph, share_captures
from tenon._graph.operation import handle_data_of
from tenon._graph.scopes import name_scope
from tenon._graph.tensor_array import TensorArraySpec


def _converted(values: Any) -> Any:
    return nest.map_structure(convert.convert_to_tensor_or_composite, values)


def _next_values(results: Any, loop_vars: Sequence[Any]) -> Sequence[Any]:
    """A body with one variable may return it bare."""
    if len(loop_vars) == 1:
        is_bare = not isinstance(results, list | tuple) or (
            len(results) != 1 and nest.is_nested(loop_vars[0])
        )
        results = [results] if is_bare else results
    try:
        nest.assert_same_structure(list(loop_vars), list(results), check_types=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the body must return what it takes: {error}") from None
    return results  # type: ignore[no-any-return]


def _run_eagerly(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Any], limit: int | None
) -> Any:
    count = 0
    while cond(*loop_vars) and (limit is None or count < limit):
        loop_vars = _next_values(body(*loop_vars), loop_vars)
        count += 1
    return _converted(loop_vars)


def _invariant(value: Any, invariant: Any) -> TypeSpec:
    """Returns the type that a variable has in every iteration."""
    spec: TypeSpec = call_types.specs_of(value)
    if invariant is None or isinstance(spec, TensorArraySpec):
        return spec
    if isinstance(spec, TensorSpec):
        shape = invariant.shape if isinstance(invariant, TensorSpec) else as_shape(invariant)
        invariant = TensorSpec(shape, spec.dtype)
    elif isinstance(invariant, TensorShape):
        # For a composite, TensorFlow's bare shape frees all its dimensions.
        shape, *rest = spec._serialize()
        invariant = spec._deserialize((unknown_shape(shape.rank), *rest))
    if not spec.is_subtype_of(invariant):
        raise ValueError(
            f"a variable enters the loop as {spec!r}, outside its invariant {invariant!r}"
        )
    return invariant  # type: ignore[no-any-return]


def _check_iteration(before: Any, invariant: TypeSpec, after: Any) -> None:
    wanted, actual = call_types.components_of(invariant), call_types.components_of(after)
    name = getattr(before, "name", "a loop variable")
    if not isinstance(after, invariant.value_type) or (
        [each.dtype for each in wanted] != [each.dtype for each in actual]
    ):
        raise TypeError(f"{name} enters the loop as {invariant!r}, but the body returns {after!r}")
    for spec, tensor in zip(wanted, actual):
        if not tensor.shape.is_subtype_of(spec.shape):
            raise ValueError(
                f"{name} enters the loop with the shape {spec.shape}, but has {tensor.shape} after "
                "one iteration. To let it change, give a looser one in shape_invariants."
            )


def _add_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Any,
    parallel_iterations: int,
    maximum_iterations: Tensor | None,
    scope: str,
) -> Any:
    loop_vars = _converted(loop_vars)
    leaves = nest.flatten(loop_vars)
    given = [None] * len(leaves) if shape_invariants is None else nest.flatten(shape_invariants)
    if len(given) != len(leaves):
        raise ValueError(f"there are {len(leaves)} loop variables, but {len(given)} invariants")
    invariants = [_invariant(*pair) for pair in zip(leaves, given)]
    pack = call_types.packer(nest.pack_sequence_as(loop_vars, invariants))

    # As in TensorFlow, the first two inputs are the count so far and its limit, or -1.
    limit = maximum_iterations
    if limit is None:
        limit = convert.constant(-1, name="maximum_iterations")
    inputs = [convert.constant(0, limit.dtype, name="loop_counter"), limit]
    specs = call_types.components_of([call_types.specs_of(inputs), invariants])
    inputs += call_types.components_of(loop_vars)
    graphs = test, step = [BranchGraph(scope, "cond"), BranchGraph(scope, "body")]
    for graph in graphs:
        for spec, tensor in zip(specs, inputs):
            graph.add_argument(spec.dtype, spec.shape, "Placeholder", handle_data_of(tensor))

    with test.as_default():
        count, limit, *values = test._arguments
        proceed = convert.convert_to_tensor(cond(*pack(values)))
        if proceed.shape.rank != 0:
            proceed = raw_ops.Squeeze(input=proceed)
        test.set_outputs(proceed if maximum_iterations is None else (count < limit) & proceed)
    with step.as_default():
        count, limit, *values = step._arguments
        results = nest.flatten(_converted(_next_values(body(*pack(values)), loop_vars)))
        for before, invariant, after in zip(leaves, invariants, results):
            _check_iteration(before, invariant, after)
        step.set_outputs([count + 1, limit, results])

    captures = share_captures(graphs)
    step.outputs += step.internal_captures
    inputs += captures
    functions = [graph.to_function(graph.name) for graph in graphs]
    attrs = {
        "T": [tensor.dtype.base_dtype for tensor in inputs],
        "cond": functions[0],
        "body": functions[1],
        "output_shapes": [each.shape for each in (*specs, *captures)],
        "parallel_iterations": parallel_iterations,
    }
    op_type = "While" if any(each.is_stateful() for each in functions) else "StatelessWhile"
    op = context.get_default_graph().create_op(op_type, [inputs], attrs, scope)

    # The body may be the first to learn the shape of an array's elements.
    final = [
        invariant._refined(after._type_spec)
        if isinstance(invariant, TensorArraySpec)
        else invariant
        for invariant, after in zip(invariants, results)
    ]
    for graph in graphs:
        graph.dismantle()
    outputs = [raw_ops.Identity(input=tensor) for tensor in op.outputs[2 : len(specs)]]
    return call_types.packer(nest.pack_sequence_as(loop_vars, final))(outputs)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)`, and returns the last values.

    Args:
        cond: Returns a bool scalar.
        body: Returns values that are nested as `loop_vars`, with the same dtypes.
        loop_vars: A list or tuple of tensors, TensorArrays and composites, perhaps nested.
        shape_invariants: For each, a shape or spec that holds throughout; by default its first.
        parallel_iterations: Recorded for TensorFlow. Here iterations run one after another.
        back_prop: False stops gradients at the results.
        swap_memory: Ignored.
        maximum_iterations: Ends the loop after this many, whatever `cond` says.
        name: The name of the loop's operation.
    """
    if not callable(cond) or not callable(body):
        raise TypeError("cond and body must be callable")
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"loop_vars must be a list or a tuple, not {type(loop_vars).__name__}")
    if parallel_iterations < 1:
        raise TypeError(f"parallel_iterations must be positive, not {parallel_iterations}")
    with name_scope(name or "while") as scope:
        limit = None
        if maximum_iterations is not None:
            limit = convert.convert_to_tensor(maximum_iterations, name="maximum_iterations")
            if limit.shape.rank not in (0, None):
                raise ValueError(f"maximum_iterations must be a scalar, not {limit.shape}")
        if context.executing_eagerly():
            most = None if limit is None else int(limit.numpy())
            results = _run_eagerly(cond, body, loop_vars, most)
        else:
            results = _add_loop(
                cond, body, loop_vars, shape_invariants, parallel_iterations, limit, scope
            )
        return results if back_prop else nest.map_structure(_stop, results, expand_composites=True)


def _stop(tensor: Tensor | None) -> Tensor | None:
    if tensor is None or tensor.dtype is dtypes.resource:
        return tensor
    return raw_ops.StopGradient(input=tensor)


def while_loop_v1(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """As `tf.while_loop`. Unless `return_same_structure`, a single variable comes back bare."""
    last: list[Any] = [[]]

    def noting_body(*values: Any) -> Any:
        last[0] = body(*values)
        return last[0]

    results = while_loop(
        cond,
        noting_body if callable(body) else body,
        loop_vars,
        shape_invariants,
        parallel_iterations,
        back_prop,
        swap_memory,
        maximum_iterations,
        name,
    )
    if context.executing_eagerly():
        # Eagerly, TensorFlow returns it as the body did.
        return results if isinstance(last[0], list | tuple) else results[0]
    flat = nest.flatten(results)
    return flat[0] if len(flat) == 1 and not return_same_structure else results
