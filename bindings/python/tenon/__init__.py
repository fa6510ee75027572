"""A small, fast runtime with TensorFlow's API: write `import tenon as tf`."""

import importlib
from typing import TYPE_CHECKING, Any

from tenon import (
    _native,
    config as config,
    dtypes as dtypes,
    errors as errors,
    nest as nest,
)
from tenon._core.context import (
    executing_eagerly as executing_eagerly,
    init_scope as init_scope,
    inside_function as inside_function,
)
from tenon._core.convert import (
    constant as constant,
    constant_value as _constant_value,
    convert_to_tensor as convert_to_tensor,
    is_tensor as is_tensor,
    register_tensor_conversion_function as register_tensor_conversion_function,
)
from tenon._core.custom_gradient import (
    custom_gradient as custom_gradient,
    grad_pass_through as grad_pass_through,
    recompute_grad as recompute_grad,
)
from tenon._core.indexed_slices import (
    IndexedSlices as IndexedSlices,
    IndexedSlicesSpec as IndexedSlicesSpec,
)
from tenon._core.module import Module as Module
from tenon._core.shapes import TensorShape as TensorShape
from tenon._core.sparse_tensor import (
    SparseTensor as SparseTensor,
    SparseTensorSpec as SparseTensorSpec,
)
from tenon._core.specs import (
    TensorSpec as TensorSpec,
    TypeSpec as TypeSpec,
    type_spec_from_value as type_spec_from_value,
)
from tenon._core.tape import (
    GradientTape as GradientTape,
    UnconnectedGradients as UnconnectedGradients,
    stop_gradient as stop_gradient,
)
from tenon._core.tensor import Tensor as Tensor
from tenon._core.variable import (
    Variable as Variable,
    VariableAggregation as VariableAggregation,
    VariableSynchronization as VariableSynchronization,
)
from tenon._core.variable_creators import variable_creator_scope as variable_creator_scope
from tenon.dtypes import (
    DType as DType,
    as_dtype as as_dtype,
    bfloat16 as bfloat16,
    bool as bool,
    complex64 as complex64,
    complex128 as complex128,
    double as double,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    half as half,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    qint8 as qint8,
    qint16 as qint16,
    qint32 as qint32,
    quint8 as quint8,
    quint16 as quint16,
    resource as resource,
    string as string,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
    variant as variant,
)

__version__ = _native.version

get_static_value = _constant_value
newaxis = None

# The rest loads when it is first used: every public submodule, these names from their modules, and
# the everyday functions.
_LAZY = {
    "AggregationMethod": "tenon._graph.gradients",
    "CBFFilter": "tenon._embedding.options",
    "CacheStrategy": "tenon._embedding.options",
    "CheckpointOption": "tenon._embedding.options",
    "CounterFilter": "tenon._embedding.options",
    "EmbeddingVariableOption": "tenon._embedding.options",
    "GlobalStepEvict": "tenon._embedding.options",
    "InitializerOption": "tenon._embedding.options",
    "L2WeightEvict": "tenon._embedding.options",
    "StorageOption": "tenon._embedding.options",
    "StorageType": "tenon._embedding.options",
    "EmbeddingVariable": "tenon._embedding.variable",
    "get_embedding_variable": "tenon._embedding.variable",
    "get_hash_table": "tenon._embedding.hash_table",
    "DeviceSpec": "tenon._graph.devices",
    "Graph": "tenon._graph.graph",
    "Operation": "tenon._graph.operation",
    "RegisterGradient": "tenon._graph.registered_gradients",
    "TensorArray": "tenon._graph.tensor_array",
    "TensorArraySpec": "tenon._graph.tensor_array",
    "case": "tenon._graph.cond",
    "cond": "tenon._graph.cond",
    "control_dependencies": "tenon._graph.scopes",
    "device": "tenon._graph.scopes",
    "foldl": "tenon._graph.functional",
    "foldr": "tenon._graph.functional",
    "function": "tenon._graph.function",
    "get_current_name_scope": "tenon._graph.scopes",
    "gradients": "tenon._graph.gradients",
    "group": "tenon._graph.grouping",
    "hessians": "tenon._graph.gradients",
    "import_graph_def": "tenon._graph.importer",
    "is_symbolic_tensor": "tenon._graph.operation",
    "make_ndarray": "tenon._graph.tensor_protos",
    "make_tensor_proto": "tenon._graph.tensor_protos",
    "map_fn": "tenon._graph.functional",
    "name_scope": "tenon._graph.scopes",
    "no_gradient": "tenon._graph.registered_gradients",
    "no_op": "tenon._graph.grouping",
    "numpy_function": "tenon._graph.python_calls",
    "py_function": "tenon._graph.python_calls",
    "scan": "tenon._graph.functional",
    "switch_case": "tenon._graph.cond",
    "tuple": "tenon._graph.grouping",
    "while_loop": "tenon._graph.loops",
}
_EVERYDAY = "tenon._everyday_names"

if TYPE_CHECKING:
    from tenon import (
        audio as audio,
        bitwise as bitwise,
        compat as compat,
        debugging as debugging,
        distribute as distribute,
        experimental as experimental,
        hash_table as hash_table,
        image as image,
        io as io,
        keras as keras,
        linalg as linalg,
        lookup as lookup,
        math as math,
        nn as nn,
        optimizers as optimizers,
        quantization as quantization,
        ragged as ragged,
        random as random,
        raw_ops as raw_ops,
        saved_model as saved_model,
        sets as sets,
        signal as signal,
        sparse as sparse,
        strings as strings,
        train as train,
    )
    from tenon._embedding.hash_table import get_hash_table as get_hash_table
    from tenon._embedding.options import (
        CacheStrategy as CacheStrategy,
        CBFFilter as CBFFilter,
        CheckpointOption as CheckpointOption,
        CounterFilter as CounterFilter,
        EmbeddingVariableOption as EmbeddingVariableOption,
        GlobalStepEvict as GlobalStepEvict,
        InitializerOption as InitializerOption,
        L2WeightEvict as L2WeightEvict,
        StorageOption as StorageOption,
        StorageType as StorageType,
    )
    from tenon._embedding.variable import (
        EmbeddingVariable as EmbeddingVariable,
        get_embedding_variable as get_embedding_variable,
    )
    from tenon._everyday_names import *  # noqa: F403
    from tenon._graph.cond import case as case, cond as cond, switch_case as switch_case
    from tenon._graph.devices import DeviceSpec as DeviceSpec
    from tenon._graph.function import function as function
    from tenon._graph.functional import (
        foldl as foldl,
        foldr as foldr,
        map_fn as map_fn,
        scan as scan,
    )
    from tenon._graph.gradients import (
        AggregationMethod as AggregationMethod,
        gradients as gradients,
        hessians as hessians,
    )
    from tenon._graph.graph import Graph as Graph
    from tenon._graph.grouping import group as group, no_op as no_op, tuple as tuple
    from tenon._graph.importer import import_graph_def as import_graph_def
    from tenon._graph.loops import while_loop as while_loop
    from tenon._graph.operation import (
        Operation as Operation,
        is_symbolic_tensor as is_symbolic_tensor,
    )
    from tenon._graph.python_calls import (
        numpy_function as numpy_function,
        py_function as py_function,
    )
    from tenon._graph.registered_gradients import (
        RegisterGradient as RegisterGradient,
        no_gradient as no_gradient,
    )
    from tenon._graph.scopes import (
        control_dependencies as control_dependencies,
        device as device,
        get_current_name_scope as get_current_name_scope,
        name_scope as name_scope,
    )
    from tenon._graph.tensor_array import (
        TensorArray as TensorArray,
        TensorArraySpec as TensorArraySpec,
    )
    from tenon._graph.tensor_protos import (
        make_ndarray as make_ndarray,
        make_tensor_proto as make_tensor_proto,
    )
else:

    def _submodules() -> list[str]:
        import pkgutil

        folders = globals()["__path__"]

        return [info.name for info in pkgutil.iter_modules(folders) if info.name[0] != "_"]

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        if name in _LAZY:
            value = getattr(importlib.import_module(_LAZY[name]), name)
        elif name in _submodules():
            value = importlib.import_module(f"tenon.{name}")
        elif name[:1] != "_" and name in (everyday := importlib.import_module(_EVERYDAY)).__all__:
            value = getattr(everyday, name)
        else:
            raise AttributeError(f"module 'tenon' has no attribute {name!r}")
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        names = {*globals(), *_LAZY, *_submodules(), *importlib.import_module(_EVERYDAY).__all__}
        # `distribute` needs Ray, without which `from tenon import *` must still work.
        names -= {"Any", "TYPE_CHECKING", "distribute", "importlib"}
        return sorted(name for name in names if name[0] != "_")
