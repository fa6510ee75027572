"""Variables as TensorFlow 1 makes them: with collections, and perhaps as references."""

from collections.abc import Callable
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable, VariableAggregation, VariableSynchronization

_defaults = {"use_resource": True}


def enable_resource_variables() -> None:
    """Makes version 1 variables resources unless they ask otherwise, as they are at first."""
    _defaults["use_resource"] = True


def disable_resource_variables() -> None:
    """Makes version 1 variables in graphs references unless they ask otherwise."""
    _defaults["use_resource"] = False


def resource_variables_enabled() -> bool:
    """Returns that setting."""
    return _defaults["use_resource"]


class VariableV1(Variable):
    """A `Variable` that joins the given `collections` of its graph.

    In a graph, `use_resource=False` gives a `RefVariable`.
    """

    _uses_creators = True

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Any], Any] | None = None,
        use_resource: bool | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if variable_def is not None:
            self._become(variable_def, import_scope, initial_value)
            return
        if collections is not None and not isinstance(collections, list | tuple | set):
            raise ValueError(f"collections must be a list, a tuple or a set, not {collections!r}")
        if use_resource is None:
            use_resource = resource_variables_enabled()
        in_plain_graph = not context.executing_eagerly() and not context.inside_function()
        if type(self) is VariableV1 and in_plain_graph and not use_resource:
            self.__class__ = RefVariable
        self._set_options(trainable, constraint, synchronization, aggregation)
        self._create(initial_value, validate_shape, name, dtype, shape, collections)


class RefVariable(VariableV1):
    """A variable that ops change through a reference tensor. It exists only in a graph.

    Its updates return that tensor, and reading it gives whatever it holds when the reader runs.
    """

    _validates_shape = True
    _snapshot: Tensor

    def _make_handle(self, shape: TensorShape, dtype: dtypes.DType, scope: str) -> None:
        reference = raw_ops.VariableV2(shape=shape, dtype=dtype, name=scope)
        self._adopt(reference, shape, reference.dtype, scope[:-1])
        self._snapshot = raw_ops.Identity(input=reference, name="read")

    def _initialize(self, value: Tensor) -> None:
        assigned = raw_ops.Assign(
            ref=self._handle, value=value, validate_shape=self._shape.is_fully_defined()
        )
        self._initializer, self._initial_value = assigned.op, value

    def _join(self, graph: context.Graph, collections: Any) -> None:
        super()._join(graph, collections)
        self._graph_element = self._handle

    def _ref(self) -> Tensor:
        return self._handle

    def value(self) -> Tensor:
        return self._snapshot

    def read_value(self) -> Tensor:
        return raw_ops.Identity(input=self._handle, name="read")

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return raw_ops.GatherV2(params=self._snapshot, indices=indices, axis=0, name=name)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return raw_ops.GatherNd(params=self._snapshot, indices=indices, name=name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        return raw_ops.IsVariableInitialized(ref=self._handle, name=name)

    def _update(self, op_type: str, **arguments: Any) -> Any:
        return getattr(raw_ops, op_type)(ref=self._handle, **arguments)

    def _assign(self, op_type: str, value: Any, name: str | None, read_value: bool) -> Any:
        result = self._update(op_type, value=self._operand(value), name=name)
        return result if read_value else result.op

    def assign(
        self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return self._assign("Assign", value, name, read_value)

    def assign_add(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return self._assign("AssignAdd", delta, name, read_value)

    def assign_sub(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return self._assign("AssignSub", delta, name, read_value)

    def count_up_to(self, limit: int) -> Tensor:
        return raw_ops.CountUpTo(ref=self._handle, limit=limit)
