"""A small, fast runtime with TensorFlow's API: write `import tenon as tf`."""

import importlib
from typing import TYPE_CHECKING, Any

from tenon import (
    _native,
    config as config,
    dtypes as dtypes,
    errors as errors,
    nest as nest,
    saved_model as saved_model,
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
from tenon._core.custom_gradient import custom_gradient as custom_gradient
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

# The rest loads when it is first used: every public submodule, these names from their modules, and
# the everyday functions.
_LAZY: dict[str, str] = {}
_EVERYDAY = "tenon._ops.top_level"

if TYPE_CHECKING:
    from tenon import experimental as experimental, raw_ops as raw_ops
else:

    def _submodules() -> list[str]:
        import pkgutil

        return [info.name for info in pkgutil.iter_modules(__path__) if info.name[0] != "_"]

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
        names -= {"Any", "TYPE_CHECKING", "importlib"}
        return sorted(name for name in names if name[0] != "_")
