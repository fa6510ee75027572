"""Nested Python values and functions' parameters, as a SavedModel stores them."""

import collections
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from tenon import _native, dtypes
from tenon._core import nest
from tenon._core.indexed_slices import IndexedSlicesSpec
from tenon._core.shapes import TensorShape
from tenon._core.sparse_tensor import SparseTensorSpec
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import EagerTensor
from tenon._graph import call_types
from tenon._graph.tensor_array import TensorArraySpec
from tenon._graph.tensor_protos import make_tensor_proto
from tenon._ops.ragged import RaggedTensorSpec

_Parameter = inspect.Parameter
# By their numbers in TypeSpecProto. Each takes the items of its state as arguments.
_SPEC_CLASSES: dict[int, Any] = {
    1: SparseTensorSpec,
    2: IndexedSlicesSpec,
    3: RaggedTensorSpec,
    4: TensorArraySpec,
    9: call_types.VariableSpec,
}
_SCALARS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


class NotEncodableError(TypeError):
    """A SavedModel has no way to store the value."""


def encode(value: Any) -> dict[str, Any]:
    """Returns the fields of a StructuredValue."""
    if value is None:
        return {"none_value": {}}
    for cls, field in _SCALARS.items():
        if isinstance(value, cls):
            return {field: value}
    if isinstance(value, TensorShape):
        return {"tensor_shape_value": value.as_proto()}
    if isinstance(value, dtypes.DType):
        return {"tensor_dtype_value": value.as_datatype_enum}
    if isinstance(value, TensorSpec):
        shape, dtype = value.shape.as_proto(), value.dtype.as_datatype_enum
        return {"tensor_spec_value": {"name": value.name, "shape": shape, "dtype": dtype}}
    if isinstance(value, TypeSpec):
        return {"type_spec_value": encode_spec(value)}
    if isinstance(value, EagerTensor):
        return {"tensor_value": make_tensor_proto(value)}
    if isinstance(value, np.ndarray | np.generic):
        return {"numpy_value": make_tensor_proto(value)}
    if nest.is_namedtuple(value):
        pairs = [{"key": key, "value": encode(item)} for key, item in zip(value._fields, value)]
        return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
    if isinstance(value, list | tuple):
        field = "list_value" if isinstance(value, list) else "tuple_value"
        return {field: {"values": [encode(item) for item in value]}}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict_value": {"fields": {key: encode(item) for key, item in value.items()}}}
    raise NotEncodableError(f"a SavedModel cannot store {value!r:.200}")


def encode_spec(spec: TypeSpec) -> dict[str, Any]:
    """Returns the fields of a composite's TypeSpecProto."""
    for number, cls in _SPEC_CLASSES.items():
        if isinstance(spec, cls):
            return {
                "type_spec_class": number,
                "type_state": encode(spec._serialize()),
                "type_spec_class_name": cls.__name__,
                "num_flat_components": len(nest.flatten(spec._component_specs)),
            }
    raise NotEncodableError(f"a SavedModel cannot store {spec!r:.200}")


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)


def decode(message: Any) -> Any:
    """Raises NotImplementedError for the spec of a composite that Tenon lacks."""
    kind = message.WhichOneof("kind")
    value = kind and getattr(message, kind)
    match kind:
        case None | "none_value":
            return None
        case "tensor_shape_value":
            return TensorShape(value)
        case "tensor_dtype_value":
            return dtypes.as_dtype(value)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return TensorSpec(TensorShape(value.shape), value.dtype, value.name or None)
        case "type_spec_value":
            return decode_spec(value)
        case "tensor_value" | "numpy_value":
            tensor = _native.tensor_from_proto(value.SerializeToString())
            return tensor if kind == "tensor_value" else tensor.numpy()
        case "list_value":
            return [decode(item) for item in value.values]
        case "tuple_value":
            return tuple(decode(item) for item in value.values)
        case "dict_value":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            items = {pair.key: decode(pair.value) for pair in value.values}
            return _named_tuple(value.name, tuple(items))(**items)
    return value


def decode_spec(message: Any) -> Any:
    if message.type_spec_class not in _SPEC_CLASSES:
        name = message.type_spec_class_name or message.type_spec_class
        raise NotImplementedError(f"Tenon has no composite tensor for the spec {name}")
    return _SPEC_CLASSES[message.type_spec_class](*decode(message.type_state))


def is_encodable(value: Any) -> bool:
    try:
        encode(value)
    except NotEncodableError:
        return False
    return True


def encode_function_spec(signature: inspect.Signature, input_signature: Any = None) -> Any:
    """Returns the fields of a FunctionSpec. A default that cannot be stored becomes None."""

    def names(*kinds: Any) -> list[str]:
        return [name for name, each in signature.parameters.items() if each.kind in kinds]

    def defaults(names: list[str]) -> dict[str, Any]:
        given = {name: signature.parameters[name].default for name in names}
        return {
            name: value if is_encodable(value) else None
            for name, value in given.items()
            if value is not _Parameter.empty
        }

    positional = names(_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
    by_keyword = names(_Parameter.KEYWORD_ONLY)
    arguments = inspect.FullArgSpec(
        args=positional,
        varargs=next(iter(names(_Parameter.VAR_POSITIONAL)), None),
        varkw=next(iter(names(_Parameter.VAR_KEYWORD)), None),
        defaults=tuple(defaults(positional).values()) or None,
        kwonlyargs=by_keyword,
        kwonlydefaults=defaults(by_keyword) or None,
        annotations={},
    )
    return {"fullargspec": encode(arguments), "input_signature": encode(input_signature)}


def decode_parameters(function_spec: Any) -> inspect.Signature:
    """Returns the parameters, without a method's first."""
    spec = decode(function_spec.fullargspec)
    names = list(spec.args or ())
    defaults = dict(zip(reversed(names), reversed(spec.defaults or ())))
    defaults |= spec.kwonlydefaults or {}
    groups: dict[Any, list[str]] = {
        _Parameter.POSITIONAL_OR_KEYWORD: names[function_spec.is_method or names[:1] == ["self"] :],
        _Parameter.VAR_POSITIONAL: [spec.varargs] if spec.varargs else [],
        _Parameter.KEYWORD_ONLY: spec.kwonlyargs or [],
        _Parameter.VAR_KEYWORD: [spec.varkw] if spec.varkw else [],
    }
    return inspect.Signature(
        [
            _Parameter(name, kind, default=defaults.get(name, _Parameter.empty))
            for kind, group in groups.items()
            for name in group
        ]
    )
