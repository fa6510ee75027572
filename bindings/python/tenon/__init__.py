"""A small, fast runtime for TensorFlow models, under TensorFlow's names.

model = tenon.saved_model.load("path/to/model")
outputs = model.signatures["serving_default"](x=array)
"""

from tenon import _native, config, dtypes, errors, saved_model
from tenon._tensor import Tensor, constant, convert_to_tensor
from tenon._tensor_spec import TensorShape, TensorSpec
from tenon.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    bool,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)

__version__ = _native.version

__all__ = [
    "DType",
    "Tensor",
    "TensorShape",
    "TensorSpec",
    "as_dtype",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "config",
    "constant",
    "convert_to_tensor",
    "double",
    "dtypes",
    "errors",
    "float16",
    "float32",
    "float64",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "qint8",
    "qint16",
    "qint32",
    "quint8",
    "quint16",
    "resource",
    "saved_model",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "variant",
]
