"""How an optimizer changes one variable: by the core's plan of fused ops, or by a formula."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tenon import _native, dtypes, raw_ops
from tenon._core import context, op_defs
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._core.variable_v1 import RefVariable

# TN_OptimizerKind and TN_UpdateTarget.
SGD, MOMENTUM, ADAGRAD, RMSPROP, FTRL, ADAM, ADAMW = range(7)
_RESOURCE, _REFERENCE, _TABLE = range(3)

Values = Callable[[str], Any]  # Gives the slots and scalars of an update by name.


def is_table(variable: Variable) -> bool:
    return variable._is_growing_table


def operand(variable: Variable) -> Tensor:
    """What an op that changes `variable` takes."""
    return variable._handle if isinstance(variable, RefVariable) else variable._access()


class _Step(NamedTuple):
    run: Callable[..., Any]
    inputs: list[tuple[str, str]]  # The op's keyword, and the value's name.
    outputs: list[str]
    true_attr: str | None
    type_attr: str | None


def step(
    op: str,
    inputs: list[str],
    outputs: list[str],
    true_attr: str | None = None,
    type_attr: str | None = None,
) -> _Step:
    definition = op_defs.find(op)
    assert definition is not None
    keywords = [arg.keyword for arg in definition.inputs]
    return _Step(getattr(raw_ops, op), list(zip(keywords, inputs)), outputs, true_attr, type_attr)


def follow(steps: list[_Step], variable: Variable, gradient: Any, values: Values) -> Any:
    """Runs or builds the steps in order, and returns the last one's operation, if it has one."""
    known: dict[str, Any] = {"var": operand(variable), "grad": gradient}
    if isinstance(gradient, IndexedSlices):
        known.update(grad=gradient.values, indices=gradient.indices)
    graph = context.current_graph()
    result = None
    for each in steps:
        arguments: dict[str, Any] = {
            keyword: known[name] if name in known else values(name) for keyword, name in each.inputs
        }
        if each.true_attr:
            arguments[each.true_attr] = True
        if each.type_attr:
            arguments[each.type_attr] = variable.dtype.base_dtype
        if graph is None or result is None:
            result = each.run(**arguments)
        else:
            with graph.control_dependencies([result[0] if isinstance(result, tuple) else result]):
                result = each.run(**arguments)
        if each.outputs:
            known.update(zip(each.outputs, result if isinstance(result, tuple) else [result]))
    return getattr(result, "op", result) if graph is not None else None


@dataclasses.dataclass(frozen=True)
class Plan:
    """An optimizer that the core knows. The fields are those that decide its plan."""

    kind: int
    v1: bool = False
    nesterov: bool = False
    centered: bool = False
    amsgrad: bool = False
    decays: bool = False
    initial_accumulator: float = 0.0
    epsilon: float = 0.0

    @property
    def slots(self) -> Mapping[str, float]:
        """Each slot's first value."""
        return _planned(self, _RESOURCE, False)[0]

    def apply(self, variable: Variable, gradient: Any, values: Values) -> Any:
        target = _REFERENCE if isinstance(variable, RefVariable) else _RESOURCE
        is_sparse = isinstance(gradient, IndexedSlices)
        steps = _planned(self, _TABLE if is_table(variable) else target, is_sparse)[1]
        return follow(steps, variable, gradient, values)


@functools.cache
def _planned(plan: Plan, target: int, sparse: bool) -> tuple[dict[str, float], list[_Step]]:
    config = dataclasses.asdict(plan)
    config["weight_decay"] = float(config.pop("decays"))
    slots, steps = _native.update_plan(config.pop("kind"), config, target, sparse)
    return dict(slots), [step(*each) for each in steps]


@dataclasses.dataclass(frozen=True)
class Formula:
    """An optimizer that has a fused op only for growing tables.

    `compute(values, grad, var, *slots)` returns the new variable and slots.
    """

    slots: Mapping[str, float]
    compute: Callable[..., tuple[Any, ...]]
    table_op: str
    table_inputs: str  # After the variable and its slots.
    table_attr: str | None = None

    def apply(self, variable: Variable, gradient: Any, values: Values) -> Any:
        if is_table(variable):
            inputs = ["var", *self.slots, *self.table_inputs.split()]
            steps = [step(f"KvResourceSparseApply{self.table_op}", inputs, [], self.table_attr)]
            return follow(steps, variable, gradient, values)
        state = [variable, *(values(f"{name} variable") for name in self.slots)]
        if isinstance(gradient, IndexedSlices):
            gradient = summed(gradient)
            rows = [each.sparse_read(gradient.indices) for each in state]
            new = self.compute(values, gradient.values, *rows)
        else:
            new = self.compute(values, gradient, *map(convert_to_tensor, state))
        with after(*new):
            if isinstance(gradient, IndexedSlices):
                slices = (IndexedSlices(value, gradient.indices) for value in new)
                return grouped([each.scatter_update(x) for each, x in zip(state, slices)])
            return grouped([each.assign(value) for each, value in zip(state, new)])


def summed(gradient: IndexedSlices) -> IndexedSlices:
    """The same gradient, with each index once."""
    indices, positions = raw_ops.Unique(x=gradient.indices)
    values = raw_ops.UnsortedSegmentSum(
        data=gradient.values, segment_ids=positions, num_segments=raw_ops.Size(input=indices)
    )
    return IndexedSlices(values, indices, gradient.dense_shape)


def with_repeats(sums: Tensor, gradient: IndexedSlices) -> IndexedSlices:
    """Gives each index's row of `sums` to its first occurrence, since tables count occurrences."""
    indices, positions = raw_ops.Unique(x=gradient.indices)
    places = raw_ops.Range(start=0, limit=raw_ops.Size(input=positions), delta=1)
    firsts = raw_ops.UnsortedSegmentMin(
        data=places, segment_ids=positions, num_segments=raw_ops.Size(input=indices)
    )
    values = raw_ops.UnsortedSegmentSum(
        data=sums, segment_ids=firsts, num_segments=raw_ops.Size(input=positions)
    )
    return IndexedSlices(values, gradient.indices, gradient.dense_shape)


def after(*ops: Any) -> Any:
    """A context whose ops, in a graph, wait for these."""
    graph = context.current_graph()
    if graph is None:
        return contextlib.nullcontext()
    return graph.control_dependencies([getattr(op, "op", op) for op in ops if op is not None])


def grouped(ops: list[Any], name: str | None = None) -> Any:
    """In a graph, an operation that waits for all of `ops`."""
    if context.current_graph() is None:
        return None
    with after(*ops):
        return raw_ops.NoOp(name=name)


def as_scalar(value: Any, dtype: dtypes.DType) -> Tensor:
    """A number, tensor or variable, or a function that returns one, in `dtype`."""
    value = value() if callable(value) else value
    if isinstance(value, int | float):
        return convert_to_tensor(value, dtype)
    tensor = convert_to_tensor(value)
    return tensor if tensor.dtype.base_dtype is dtype else raw_ops.Cast(x=tensor, DstT=dtype)
