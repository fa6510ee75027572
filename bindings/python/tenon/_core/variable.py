"""Variables: tensors whose value can be replaced."""

import contextlib
import enum
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenon import _native, dtypes, raw_ops
from tenon._core import context, convert, slicing
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.operators import Operators
from tenon._core.shapes import TensorShape, as_shape
from tenon._core.tensor import EagerTensor, Reference, Tensor
from tenon._core.trackable import Trackable
from tenon._core.variable_creators import Creatable

# The shared name that asks for a resource which lives only as long as its handle.
ANONYMOUS_NAME = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

_serials = itertools.count()


class VariableSynchronization(enum.Enum):
    """When replicas agree on a variable. ON_READ makes it not trainable by default."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How replicas' updates to a variable combine. It is only remembered."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def session_or_default(session: Any) -> Any:
    """Returns `session`, or if that is None, the default one."""
    from tenon._graph.session import get_default_session

    if session is None and (session := get_default_session()) is None:
        raise ValueError("there is no default session: pass one, or use `with session:`")
    return session


def _scatter(op_type: str, effect: str) -> Callable[..., "Variable"]:
    def method(
        self: "Variable", sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> "Variable":
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"expected IndexedSlices, but got {type(sparse_delta).__name__}")
        updates = convert.convert_to_tensor(sparse_delta.values, self.dtype)
        return self._update(op_type, indices=sparse_delta.indices, updates=updates, name=name)

    method.__doc__ = f"{effect} the rows that some `IndexedSlices` name, and returns the variable."
    return method


def _scatter_nd(op_type: str, effect: str) -> Callable[..., "Variable"]:
    def method(self: "Variable", indices: Any, updates: Any, name: str | None = None) -> "Variable":
        updates = convert.convert_to_tensor(updates, self.dtype)
        return self._update(op_type, indices=indices, updates=updates, name=name)

    method.__doc__ = (
        f"{effect} the parts that `gather_nd(indices)` reads, and returns the variable."
    )
    return method


def _not_in_place(self: "Variable", other: Any) -> NoReturn:
    raise RuntimeError(
        "a variable has no `+=` or the like: call `assign_add`, `assign_sub` or `assign` to change "
        "it, or write `x = x + y` to get a new tensor"
    )


class _SaveSliceInfoClass:
    """Gives that class when asked, since its module builds on this one."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        from tenon._ops.partitioned_variable import SaveSliceInfo

        return SaveSliceInfo


class Variable(Operators, Trackable, metaclass=Creatable):
    """A tensor whose value can be replaced. Ops take it wherever they take a tensor.

    In a version 1 graph it has no value until its `initializer` runs. A traced function may create
    variables only on its first call.

    Args:
        initial_value: A value, or a function of no arguments that returns one.
        trainable: Whether tapes watch it by themselves. By default they do.
        validate_shape: Whether a reference variable's initial shape must be fully known.
        constraint: A function that optimizers apply to its value after each update.
        shape: What later values' shapes must be compatible with. By default, the initial value's.
    """

    SaveSliceInfo = _SaveSliceInfoClass()

    _uses_creators = True
    _validates_shape = False
    _initializer: Any = None
    _initial_value: Tensor | None = None
    _graph_element: Tensor | None = None
    _save_slice_info: Any = None
    _is_growing_table = False

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Any], Any] | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if variable_def is not None:
            self._become(variable_def, import_scope, initial_value)
            return
        self._set_options(trainable, constraint, synchronization, aggregation)
        self._create(initial_value, validate_shape, name, dtype, shape, collections=None)

    @classmethod
    def from_handle(
        cls,
        handle: Tensor,
        shape: Any,
        dtype: Any,
        name: str | None = None,
        trainable: bool | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
    ) -> Self:
        """Returns a variable for a resource that exists already, or for a symbolic handle."""
        self = object.__new__(cls)
        self._set_options(trainable, None, synchronization, aggregation)
        name = (name or "Variable").removesuffix(":0")
        self._adopt(handle, as_shape(shape), dtypes.as_dtype(dtype), name)
        return self

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> "Variable":
        """Returns the variable that a VariableDef describes, whose nodes the default graph has."""
        from tenon._train import meta_graph, variable_defs

        if context.executing_eagerly():
            raise ValueError("a VariableDef describes nodes, so it needs a graph")
        rename = functools.partial(meta_graph.scoped, scope=import_scope)
        return variable_defs.from_proto(variable_def, context.get_default_graph(), rename, False)

    def to_proto(self, export_scope: str | None = None) -> Any:
        """Returns its VariableDef without `export_scope` in the names, or None if it is outside."""
        from tenon._train import meta_graph, variable_defs

        if isinstance(self._handle, EagerTensor):
            raise RuntimeError("only a variable in a graph has a VariableDef")
        if not self.name.startswith(meta_graph.scoped("", export_scope)):
            return None
        return variable_defs.to_proto(self, lambda name: meta_graph.unscoped(name, export_scope))

    def _become(self, variable_def: Any, import_scope: str | None, initial_value: Any) -> None:
        if initial_value is not None:
            raise ValueError("give either a variable_def or an initial_value")
        described = self.from_proto(variable_def, import_scope)
        self.__class__ = type(described)
        vars(self).update(vars(described))

    def _set_options(
        self, trainable: bool | None, constraint: Any, synchronization: Any, aggregation: Any
    ) -> None:
        if constraint is not None and not callable(constraint):
            raise ValueError(f"a constraint must be callable, which {constraint!r} is not")
        self._constraint: Callable[[Any], Any] | None = constraint
        self._synchronization = VariableSynchronization(synchronization or 0)
        self._aggregation = VariableAggregation(aggregation or 0)
        if trainable is None:
            trainable = self._synchronization is not VariableSynchronization.ON_READ
        self._trainable = bool(trainable)

    def _adopt(self, handle: Tensor, shape: TensorShape, dtype: dtypes.DType, name: str) -> None:
        self._handle, self._shape, self._dtype, self._shared_name = handle, shape, dtype, name
        self._serial = next(_serials)
        if isinstance(handle, EagerTensor):
            handle._handle_data = shape, dtype

    def _create(
        self,
        initial: Any,
        validate_shape: bool,
        name: Any,
        dtype: Any,
        shape: Any,
        collections: Any,
    ) -> None:
        if initial is None:
            raise ValueError("a variable needs an initial_value")
        if name is not None and not isinstance(name, str):
            raise ValueError(f"a variable's name is a string, not {name!r}")
        function = context.current_graph() if context.inside_function() else None
        if function is not None:
            # Here, so that it may use the function's tensors; but constants need no graph.
            initial = initial() if callable(initial) else initial
        with context.init_scope(), context.name_scope(name or "Variable") as scope:
            is_deferred = function is not None and _is_in_function(initial)
            value = _initial_tensor(initial, dtype, function if is_deferred else None)
            declared = value.shape if shape is None else as_shape(shape)
            if not declared.is_compatible_with(value.shape):
                raise ValueError(f"the initial value has the shape {value.shape}, not {declared}")
            graph = context.current_graph()
            must_be_known = self._validates_shape and validate_shape and shape is None
            if must_be_known and not declared.is_fully_defined():
                raise ValueError(f"the initial value's shape, {declared}, is not fully known")
            self._make_handle(declared, value.dtype.base_dtype, scope)
            if not is_deferred:
                self._initialize(value)
            if graph is not None:
                self._join(graph, collections)
        if function is not None:
            function.on_variable_created(self, value if is_deferred else None)

    def _make_handle(self, shape: TensorShape, dtype: dtypes.DType, scope: str) -> None:
        shared_name = ANONYMOUS_NAME if context.executing_eagerly() else scope[:-1]
        handle = raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=shared_name, name=scope)
        self._adopt(handle, shape, dtype, scope[:-1])

    def _initialize(self, value: Tensor) -> None:
        op = raw_ops.AssignVariableOp(resource=self._handle, value=value, name="Assign")
        if op is not None:
            self._initializer, self._initial_value = op, value

    def _join(self, graph: context.Graph, collections: Any) -> None:
        with graph.name_scope("Read"):
            self._graph_element = self.value()
        names = ["variables"] if collections is None else list(collections)
        graph.add_to_collections(names + ["trainable_variables"] * self._trainable, self)

    # What it is.

    @property
    def handle(self) -> Tensor:
        """The resource tensor that ops know it by."""
        return self._handle

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements."""
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        """What every value's shape is compatible with."""
        return self._shape

    def get_shape(self) -> TensorShape:
        """Returns `shape`."""
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. Raises ValueError if that contradicts it."""
        self._shape = self._shape.merge_with(shape)

    @property
    def name(self) -> str:
        """Such as "dense/kernel:0". It is unique only within a graph."""
        return f"{self._shared_name}:0"

    @property
    def trainable(self) -> bool:
        """Whether tapes watch it by themselves."""
        return self._trainable

    @property
    def constraint(self) -> Callable[[Any], Any] | None:
        """The function that optimizers apply to its value after each update."""
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        """As it was given."""
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        """As it was given."""
        return self._aggregation

    @property
    def device(self) -> str:
        """The name of the device that holds it."""
        return self._handle.device

    @property
    def graph(self) -> context.Graph:
        """The version 1 graph that it belongs to."""
        return self._handle.graph

    @property
    def op(self) -> Any:
        """The operation that makes it, in a graph."""
        return self._handle.op

    @property
    def initializer(self) -> Any:
        """The operation that gives it its initial value, in a graph."""
        return self._initializer

    @property
    def initial_value(self) -> Tensor | None:
        """The tensor that `initializer` assigns."""
        if isinstance(self._handle, EagerTensor):
            raise RuntimeError("only a variable in a graph remembers its initial value")
        return self._initial_value

    def ref(self) -> Reference:
        """Returns a hashable object that stands for this variable."""
        return Reference(self)

    experimental_ref = ref

    # Reading.

    def _access(self) -> Tensor:
        """Tells the tapes, and the function that is being traced, and returns the handle."""
        graph = context.current_graph()
        if graph is not None and graph.building_function:
            graph.watch_variable(self)
        if self._trainable:
            for tape in context.state.tapes:
                tape._note_variable(self, graph)
        return self._handle

    def value(self) -> Tensor:
        """Returns its present value, which later assignments do not change."""
        return raw_ops.ReadVariableOp(resource=self._access(), dtype=self._dtype)

    def read_value(self) -> Tensor:
        """Returns its present value, which later assignments do not change."""
        return self.value()

    read_value_no_copy = read_value

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """Returns some of its rows. The gradient is `IndexedSlices`."""
        return raw_ops.ResourceGather(
            resource=self._access(), indices=indices, dtype=self._dtype, name=name or "Gather"
        )

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        """Returns the elements or slices at some positions."""
        return raw_ops.ResourceGatherNd(
            resource=self._access(), indices=indices, dtype=self._dtype, name=name or "GatherNd"
        )

    def is_initialized(self, name: str | None = None) -> Tensor:
        """Returns whether it has a value."""
        return raw_ops.VarIsInitializedOp(resource=self._handle, name=name)

    def initialized_value(self) -> Tensor:
        """Returns its value, or if it has none yet, its initial value."""
        if self._initial_value is None:
            return self.value()
        from tenon._graph.cond import cond

        with context.init_scope():
            return cond(self.is_initialized(), self.value, lambda: self._initial_value)  # type: ignore[no-any-return]

    def numpy(self) -> Any:
        """Returns a copy of its value as an array, or the one value of a scalar."""
        return self._eager_value().numpy()

    def _eager_value(self) -> Tensor:
        if not context.executing_eagerly() or not isinstance(self._handle, EagerTensor):
            raise NotImplementedError(f"{self!r} has no value while a graph is being built")
        return self.value()

    def eval(self, session: Any = None) -> Any:
        """Returns its value in `session`, or in the default session."""
        if isinstance(self._handle, EagerTensor):
            raise RuntimeError("only a variable in a graph has `eval`; call `numpy()`")
        return session_or_default(session).run(self)

    def _as_graph_element(self) -> Tensor | None:
        return self._graph_element

    def __tf_tensor__(self, dtype: dtypes.DType | None = None, name: str | None = None) -> Tensor:
        if dtype is not None and dtype is not self._dtype.base_dtype:
            raise ValueError(f"expected {dtype.name}, but got a variable of {self._dtype.name}")
        return self.value()

    # Writing.

    def _after(self, op: Any) -> "Variable":
        return self if op is None else _Updated.of(self, op)

    def _update(self, op_type: str, **arguments: Any) -> "Variable":
        handle = "ref" if "Nd" in op_type or "Slice" in op_type else "resource"
        arguments[handle] = self._access()
        return self._after(getattr(raw_ops, f"Resource{op_type}")(**arguments))

    def _operand(self, value: Any) -> Tensor:
        return convert.convert_to_tensor(value, self._dtype)

    def assign(
        self,
        value: Any,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Replaces its value, and returns the variable, or without `read_value`, the operation."""
        value = self._operand(value)
        if not self._shape.is_compatible_with(value.shape):
            raise ValueError(
                f"the variable {self.name!r} has the shape {self._shape}, "
                f"so it cannot take a value of shape {value.shape}"
            )
        op = raw_ops.AssignVariableOp(resource=self._access(), value=value, name=name)
        return self._after(op) if read_value else op

    def assign_add(
        self,
        delta: Any,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Adds a value of the same shape to it, and returns what `assign` does."""
        delta = self._operand(delta)
        op = raw_ops.AssignAddVariableOp(resource=self._access(), value=delta, name=name)
        return self._after(op) if read_value else op

    def assign_sub(
        self,
        delta: Any,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Subtracts a value of the same shape from it, and returns what `assign` does."""
        delta = self._operand(delta)
        op = raw_ops.AssignSubVariableOp(resource=self._access(), value=delta, name=name)
        return self._after(op) if read_value else op

    scatter_update = _scatter("ScatterUpdate", "Replaces")
    scatter_add = _scatter("ScatterAdd", "Adds to")
    scatter_sub = _scatter("ScatterSub", "Subtracts from")
    scatter_mul = _scatter("ScatterMul", "Multiplies")
    scatter_div = _scatter("ScatterDiv", "Divides")
    scatter_min = _scatter("ScatterMin", "Lowers, where the update is less,")
    scatter_max = _scatter("ScatterMax", "Raises, where the update is greater,")
    scatter_nd_update = _scatter_nd("ScatterNdUpdate", "Replaces")
    scatter_nd_add = _scatter_nd("ScatterNdAdd", "Adds to")
    scatter_nd_sub = _scatter_nd("ScatterNdSub", "Subtracts from")
    scatter_nd_min = _scatter_nd("ScatterNdMin", "Lowers, where the update is less,")
    scatter_nd_max = _scatter_nd("ScatterNdMax", "Raises, where the update is greater,")

    def batch_scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> "Variable":
        """Sets `variable[i, ..., indices[i, ..., j]]` to `values[i, ..., j]`."""
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"expected IndexedSlices, but got {type(sparse_delta).__name__}")
        last = raw_ops.Cast(x=sparse_delta.indices, DstT=dtypes.int64)
        everywhere = raw_ops.Where(
            condition=raw_ops.Fill(dims=raw_ops.Shape(input=last), value=True)
        )
        column = raw_ops.Reshape(tensor=last, shape=[-1, 1])
        positions = raw_ops.ConcatV2(values=[everywhere[:, :-1], column], axis=1)
        updates = raw_ops.GatherNd(params=self._operand(sparse_delta.values), indices=everywhere)
        return self.scatter_nd_update(positions, updates, name)

    def count_up_to(self, limit: int) -> Tensor:
        """Adds 1 to an integer scalar, and returns the earlier value. At `limit` it fails."""
        return raw_ops.ResourceCountUpTo(resource=self._access(), limit=limit, T=self._dtype)

    def load(self, value: Any, session: Any = None) -> None:
        """Gives it a value in `session`, or in the default session, without adding to the graph."""
        if self._initializer is None:
            self.assign(value)
        else:
            session_or_default(session).run(self._initializer, {self._initial_value: value})

    def __getitem__(self, key: Any) -> Tensor:
        """Indexes its value. `variable[key].assign(value)` replaces that part."""
        if slicing.is_mask(key):
            return slicing.get_item(self.value(), key)
        arguments = slicing.strided_slice_arguments(key)

        def assign(val: Any, name: str | None = None) -> Variable:
            value = self._operand(val)
            return self._update("StridedSliceAssign", value=value, name=name, **arguments)

        part = raw_ops.StridedSlice(input=self.value(), name="strided_slice", **arguments)
        vars(part)["assign"] = assign
        return part

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("write `variable[key].assign(value)` to replace part of a variable")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _not_in_place

    # Checkpoints.

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"VARIABLE_VALUE": self.value()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return self.assign(restored_tensors["VARIABLE_VALUE"], read_value=False)

    def _set_save_slice_info(self, save_slice_info: Any) -> None:
        self._save_slice_info = save_slice_info

    def _get_save_slice_info(self) -> Any:
        return self._save_slice_info

    # Python's protocols.

    def _compares_elements(self) -> bool:
        return context.executing_eagerly_outside_functions() and self._graph_element is None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._eager_value(), dtype)

    def __bool__(self) -> bool:
        return bool(self.value())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __complex__(self) -> complex:
        return complex(self.numpy())

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.value())

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling and `copy.deepcopy` give a separate variable with the same value."""
        options = dict(
            trainable=self._trainable,
            name=self._shared_name,
            constraint=self._constraint,
            synchronization=self._synchronization,
            aggregation=self._aggregation,
            shape=self._shape,
        )
        return _rebuild, (self._eager_value(), options)

    def __repr__(self) -> str:
        text = f"<tf.Variable {self.name!r} shape={self._shape} dtype={self._dtype.name}"
        if isinstance(self._handle, EagerTensor) and context.executing_eagerly():
            with contextlib.suppress(Exception):
                value: Any = raw_ops.ReadVariableOp(resource=self._handle, dtype=self._dtype)
                text += f", numpy={value._text(as_repr=True)}"
        return text + ">"


def _rebuild(value: Tensor, options: dict[str, Any]) -> Variable:
    with context.name_scope(""):
        return Variable(value, **options)


def _is_in_function(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_in_function, value))
    if isinstance(value, IndexedSlices):
        value = value.values
    graph = getattr(value, "graph", None) if isinstance(value, Operators) else None
    return graph is not None and graph.building_function


def _initial_tensor(initial: Any, dtype: Any, function: context.Graph | None) -> Tensor:
    if function is not None:
        with context.graph_scope(function):
            return convert.convert_to_tensor(initial, dtype, name="initial_value")
    with context.name_scope("Initializer"):
        initial = initial() if callable(initial) else initial
        return convert.convert_to_tensor(initial, dtype, name="initial_value")


class _Updated(Variable):
    """What an update in a graph returns: the variable, read only after that operation has run."""

    _variable: Variable
    _update_op: Any

    @classmethod
    def of(cls, variable: Variable, op: Any) -> "_Updated":
        self = object.__new__(cls)
        vars(self).update(vars(variable))
        self._variable, self._update_op = getattr(variable, "_variable", variable), op
        if not op.graph.building_function:
            self._graph_element = self.value()
        return self

    @property
    def op(self) -> Any:
        return self._update_op

    def _access(self) -> Tensor:
        return self._variable._access()

    def _ordered(self) -> contextlib.AbstractContextManager[Any]:
        return self._update_op.graph.control_dependencies([self._update_op])  # type: ignore[no-any-return]


def _in_order(name: str) -> Any:
    def method(self: _Updated, /, *args: Any, **kwargs: Any) -> Any:
        with self._ordered():
            return getattr(Variable, name)(self, *args, **kwargs)

    return method


for _name in ("value", "sparse_read", "gather_nd", "_update", "assign", "assign_add", "assign_sub"):
    setattr(_Updated, _name, _in_order(_name))

_native.set_variable_type(Variable)
