"""Describing a graph's tensors and signatures."""

from collections.abc import Mapping
from typing import Any

from tenon import _messages, dtypes
from tenon._core import context
from tenon._core.composite import CompositeTensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._export import constants, structures
from tenon._graph import call_types
from tenon._train.meta_graph import scoped

_SPARSE_PARTS = ("indices", "values", "dense_shape")


def composite_info(value: Any) -> Any:
    """As `build_tensor_info`, but it describes a sparse tensor as it does any other composite."""
    if not isinstance(value, CompositeTensor):
        return build_tensor_info(value)
    components = [build_tensor_info(each) for each in call_types.components_of(value)]
    info = _messages.TensorInfo(composite_tensor={"components": components})
    spec = _messages.StructuredValue.TypeSpec(**structures.encode_spec(value._type_spec))
    info.composite_tensor.type_spec.MergeFromString(spec.SerializeToString())
    return info


def build_tensor_info(tensor: Any) -> Any:
    """Returns the TensorInfo of a graph's dense, sparse or other composite tensor."""
    if context.executing_eagerly():
        raise RuntimeError("in eager mode, tensors have no names for a TensorInfo")
    if isinstance(tensor, CompositeTensor) and not isinstance(tensor, SparseTensor):
        return composite_info(tensor)
    info = _messages.TensorInfo(
        dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.shape.as_proto()
    )
    if isinstance(tensor, SparseTensor):
        for part in _SPARSE_PARTS:
            setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    else:
        info.name = tensor.name
    return info


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Any = None, import_scope: str | None = None
) -> Any:
    """Returns what a TensorInfo describes. Raises KeyError if the graph lacks it."""
    graph = graph or context.get_default_graph()

    def find(name: str) -> Any:
        return graph.get_tensor_by_name(scoped(name, import_scope))

    match tensor_info.WhichOneof("encoding"):
        case "name":
            return find(tensor_info.name)
        case "coo_sparse":
            names = (getattr(tensor_info.coo_sparse, f"{p}_tensor_name") for p in _SPARSE_PARTS)
            with graph.as_default():
                return SparseTensor(*map(find, names))
        case "composite_tensor":
            composite = tensor_info.composite_tensor
            stored = _messages.serialized(composite.type_spec)
            spec = structures.decode_spec(_messages.StructuredValue.TypeSpec.FromString(stored))
            with graph.as_default():
                return call_types.packer(spec)([find(each.name) for each in composite.components])
    raise ValueError("the TensorInfo names no tensor")


def build_signature_def(
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    method_name: str | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Any:
    """Returns a SignatureDef of TensorInfos. For a default, use `placeholder_with_default`."""
    if defaults:
        raise NotImplementedError("a SignatureDef's defaults cannot be written")
    return _messages.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _infos(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: build_tensor_info(x) for name, x in tensors.items() if x is not None}


def _check(name: str, tensor: Any, dtype: dtypes.DType) -> None:
    if not isinstance(tensor, Tensor) or tensor.dtype is not dtype:
        raise ValueError(f"{name} must be a tensor of {dtype.name}, but is {tensor!r}")


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    """Returns the SignatureDef of any tensors, by name."""
    if not inputs or not outputs:
        raise ValueError("a prediction needs at least one input and one output")
    return build_signature_def(_infos(inputs), _infos(outputs), constants.PREDICT_METHOD_NAME)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    """Returns the SignatureDef from serialised Examples to floats."""
    _check("examples", examples, dtypes.string)
    _check("predictions", predictions, dtypes.float32)
    inputs, outputs = _infos({"inputs": examples}), _infos({"outputs": predictions})
    return build_signature_def(inputs, outputs, constants.REGRESS_METHOD_NAME)


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    """Returns the SignatureDef from serialised Examples to labels, scores or both."""
    _check("examples", examples, dtypes.string)
    if classes is not None or scores is None:
        _check("classes", classes, dtypes.string)
    if scores is not None:
        _check("scores", scores, dtypes.float32)
    inputs, outputs = _infos({"inputs": examples}), _infos({"classes": classes, "scores": scores})
    return build_signature_def(inputs, outputs, constants.CLASSIFY_METHOD_NAME)


def is_valid_signature(signature_def: Any) -> bool:
    """Returns whether it has what its method needs, so that TensorFlow Serving can serve it."""
    if signature_def is None:
        return False
    inputs, outputs = (
        {name: info.dtype for name, info in infos.items()}
        for infos in (signature_def.inputs, signature_def.outputs)
    )
    string, real = dtypes.string.as_datatype_enum, dtypes.float32.as_datatype_enum
    match signature_def.method_name:
        case constants.PREDICT_METHOD_NAME:
            return bool(inputs and outputs)
        case constants.REGRESS_METHOD_NAME:
            return (inputs, outputs) == ({"inputs": string}, {"outputs": real})
        case constants.CLASSIFY_METHOD_NAME:
            allowed = {"classes": string, "scores": real}.items()
            return inputs == {"inputs": string} and bool(outputs) and outputs.items() <= allowed
    return False
