"""A small, fast runtime for TensorFlow models, under TensorFlow's names.

model = tenon.saved_model.load("path/to/model")
outputs = model.signatures["serving_default"](x=array)
"""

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
from tenon._core.shapes import TensorShape as TensorShape
from tenon._core.specs import TensorSpec as TensorSpec
from tenon._tensor import (
    Tensor as Tensor,
    constant as constant,
    convert_to_tensor as convert_to_tensor,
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

# The rest loads when it is first used: every public submodule, these names from their modules, and
# the everyday functions.
_LAZY = {
    "TypeSpec": "tenon._core.specs",
}
_EVERYDAY = "tenon._ops.top_level"

if TYPE_CHECKING:
    from tenon import raw_ops as raw_ops
    from tenon._core.specs import TypeSpec as TypeSpec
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
