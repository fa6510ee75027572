"""Choosing between branches."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context, convert, nest
from tenon._core.tensor import Tensor
from tenon._graph import call_types
from tenon._graph.func_graph import BranchGraph, share_captures
from tenon._graph.scopes import control_dependencies, name_scope

Branch = Callable[[], Any]


def _checked(branch: Any, role: str) -> Branch:
    if not callable(branch):
        raise TypeError(f"{role} must be callable, but is {branch!r:.80}")
    return branch  # type: ignore[no-any-return]


def _common_specs(graphs: Sequence[BranchGraph]) -> Any:
    structures = [call_types.specs_of(graph.structured_outputs) for graph in graphs]

    def common(first: Any, *others: Any) -> Any:
        if all(each is None for each in (first, *others)):
            return None
        if any(each is None for each in (first, *others)):
            raise ValueError(f"one branch returns None where another has a tensor: {structures}")
        if (spec := first.most_specific_common_supertype(others)) is None:
            raise TypeError(f"the branches must return the same types, but return {structures}")
        return spec

    try:
        for other in structures[1:]:
            nest.assert_same_structure(structures[0], other)
    except ValueError as error:
        raise TypeError(f"the branches must return alike: {error}") from None
    return nest.map_structure(common, *structures)


def _add_branches(op_type: str, selector: Tensor, branches: dict[str, Branch], scope: str) -> Any:
    graphs = [BranchGraph(scope, part) for part in branches]
    for graph, branch in zip(graphs, branches.values()):
        with graph.as_default():
            graph.set_outputs(branch(), operation_value=selector)
    specs = _common_specs(graphs)
    inputs = share_captures(graphs)
    functions = [graph.to_function(graph.name) for graph in graphs]

    flat = call_types.components_of(specs)
    attrs: dict[str, Any] = {
        "Tin": [tensor.dtype.base_dtype for tensor in inputs],
        "Tout": [spec.dtype for spec in flat],
        "output_shapes": [spec.shape for spec in flat],
    }
    if op_type == "If":
        attrs |= {"then_branch": functions[0], "else_branch": functions[1]}
    else:
        attrs["branches"] = functions
    if not any(function.is_stateful() for function in functions):
        op_type = f"Stateless{op_type}"
    op = context.get_default_graph().create_op(op_type, [selector, inputs], attrs, scope)
    for graph in graphs:
        graph.dismantle()
    # Fetching or waiting for one of these does not depend on how gradients rewrite the node.
    return call_types.packer(specs)([raw_ops.Identity(input=tensor) for tensor in op.outputs])


def cond(
    pred: Any,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Returns `true_fn()` if the scalar `pred` is true, and `false_fn()` if not.

    In a graph both are traced and only one runs. They must return like structures and dtypes.
    """
    branches = {"true": _checked(true_fn, "true_fn"), "false": _checked(false_fn, "false_fn")}
    if context.executing_eagerly():
        return branches["true" if pred else "false"]()
    if isinstance(pred, bool):
        raise TypeError("in a graph, pred must be a tensor: use `if` for a Python bool")
    with name_scope(name or "cond") as scope:
        pred = convert.convert_to_tensor(pred)
        if pred.shape.rank != 0:
            pred = raw_ops.Squeeze(input=pred)
        return _add_branches("If", pred, branches, scope)


def _unwrap_single(result: Any, strict: bool) -> Any:
    is_single = type(result) in (list, tuple) and len(result) == 1
    return result[0] if is_single and not strict and context.executing_eagerly() else result


def cond_v1(
    pred: Any,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Branch | None = None,
    fn2: Branch | None = None,
) -> Any:
    """As `tf.cond`. Unless `strict`, an eager result that is a list of one gives its item."""
    if (fn1 is not None and true_fn is not None) or (fn2 is not None and false_fn is not None):
        raise TypeError(
            "fn1 and fn2 are other names of true_fn and false_fn: give only one of each"
        )
    return _unwrap_single(cond(pred, true_fn or fn1, false_fn or fn2, name), strict)


def case(
    pred_fn_pairs: Any,
    default: Branch | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """Returns the result of the first function whose predicate is true, or else of `default`.

    A run fails with InvalidArgumentError if none is true and there is no default, or if several are
    true and it is `exclusive`.
    """
    if isinstance(pred_fn_pairs, Mapping):
        pred_fn_pairs = sorted(pred_fn_pairs.items(), key=lambda pair: pair[0].name)
    if not isinstance(pred_fn_pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pred_fn_pairs
    ):
        raise TypeError("pred_fn_pairs must be a list of (predicate, function) pairs")
    pairs = [(pred, _checked(branch, "a case's function")) for pred, branch in pred_fn_pairs]
    if not all(isinstance(pred, Tensor) and pred.dtype is dtypes.bool for pred, _ in pairs):
        raise TypeError("each predicate must be a bool tensor")
    if default is None and not pairs:
        raise ValueError("there must be a case or a default")

    with name_scope(name):
        checks = []
        if pairs and (exclusive or default is None):
            flags = raw_ops.Pack(values=[pred for pred, _ in pairs])
            count = raw_ops.Sum(input=raw_ops.Cast(x=flags, DstT=dtypes.int32), axis=0)
            least, most = int(default is None), 1 if exclusive else len(pairs)
            message = (
                f"from {least} to {most} of the predicates of {name} must be true, but they are"
            )
            holds = (count >= least) & (count <= most)
            checks.append(
                raw_ops.Assert(condition=holds, data=[message, flags], summarize=len(pairs))
            )
        chosen = pairs.pop()[1] if default is None else _checked(default, "default")
        for pred, branch in reversed(pairs):
            chosen = functools.partial(cond_v1, pred, branch, chosen, strict)
        with control_dependencies(checks):
            return chosen()


def switch_case(
    branch_index: Any, branch_fns: Any, default: Branch | None = None, name: str = "switch_case"
) -> Any:
    """Returns the result of the function at `branch_index`, an int32 scalar.

    `branch_fns` is a list, a dict, or pairs of index and function. An index out of range selects
    `default`, or else the last function.
    """
    if not isinstance(branch_index, Tensor) or not branch_index.dtype.is_integer:
        raise TypeError(f"branch_index must be an integer tensor, not {branch_index!r:.80}")
    if not isinstance(branch_fns, list | tuple | Mapping):
        raise TypeError("branch_fns must be a list, a tuple or a dict")
    pairs = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    if all(map(callable, pairs)):
        pairs = list(enumerate(pairs))
    if not all(isinstance(p, list | tuple) and len(p) == 2 and type(p[0]) is int for p in pairs):
        raise TypeError("branch_fns must hold functions, or (index, function) pairs")
    pairs.sort(key=lambda pair: pair[0])
    if not pairs or [index for index, _ in pairs] != list(range(len(pairs))):
        raise ValueError(f"the branches must be numbered from 0, not {[p[0] for p in pairs]}")
    branches = [_checked(branch, "a branch") for _, branch in pairs]
    branches += [] if default is None else [_checked(default, "default")]

    if context.executing_eagerly():
        index = int(branch_index.numpy())
        return branches[index if 0 <= index < len(branches) else -1]()
    with name_scope(name) as scope:
        named = {f"branch{index}": branch for index, branch in enumerate(branches)}
        return _add_branches("Case", convert.convert_to_tensor(branch_index), named, scope)
