"""Turning functions into signatures, which take tensors by name and return a dict."""

import inspect
import keyword
from collections.abc import Mapping, Sequence
from typing import Any

from tenon import dtypes
from tenon._core import nest
from tenon._core.composite import CompositeTensor
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import EagerTensor, Tensor
from tenon._export.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY
from tenon._export.view import FUNCTIONS
from tenon._graph import call_types, tracing
from tenon._graph.concrete_function import ANY_SIGNATURE, ConcreteFunction
from tenon._graph.func_graph import FuncGraph
from tenon._graph.function import Function
from tenon._signature import SignatureMap

_Parameter = inspect.Parameter


def _concrete(function: Any) -> ConcreteFunction | None:
    if isinstance(function, Function) and function.input_signature is not None:
        return function.get_concrete_function()
    return function if isinstance(function, ConcreteFunction) else None


def flat_specs(concrete: ConcreteFunction) -> dict[str, TensorSpec]:
    """Returns a spec for each explicit input, by its keyword."""
    shapes = concrete._input_shapes or [tensor.shape for tensor in concrete.inputs]
    described = zip(concrete._arg_keywords, shapes, concrete._function.input_types())
    return {name: TensorSpec(shape, dtype, name) for name, shape, dtype in described}


def _named(outputs: Any) -> dict[str, Any]:
    if nest.is_namedtuple(outputs):
        outputs = outputs._asdict()
    if isinstance(outputs, Mapping):
        return dict(outputs)
    flat = outputs if isinstance(outputs, Sequence) else [outputs]
    return {f"output_{index}": output for index, output in enumerate(flat)}


def _problem(concrete: ConcreteFunction) -> str | None:
    """Says why the function cannot be a signature, if it cannot."""
    if any(spec.dtype is dtypes.resource for spec in flat_specs(concrete).values()):
        return "it takes a variable or another resource"
    for name, output in _named(concrete._output_specs).items():
        if not isinstance(name, str):
            return f"the name of its output {name!r} is not a string"
        if not isinstance(output, TypeSpec):
            return f"its output {name!r} is {output!r:.100}, but each must be a tensor"
    return None


def _default(children: Mapping[str, Any]) -> Any:
    if isinstance(loaded := children.get("signatures"), SignatureMap) and loaded:
        return loaded
    if "_default_save_signature" in children:
        return children["_default_save_signature"]
    functions = [_concrete(each) for each in children.values() if isinstance(each, FUNCTIONS)]
    fit = [each for each in functions if each is not None and _problem(each) is None]
    return fit[0] if len(fit) == 1 else {}


def _wrapper(concrete: ConcreteFunction) -> ConcreteFunction:
    graph, specs = FuncGraph("signature_wrapper"), flat_specs(concrete)

    def call(**tensors: Tensor) -> dict[str, Tensor | CompositeTensor]:
        inputs = call_types.Inputs()
        inputs.tensors = [tensors[name] for name in specs]
        return _named(concrete._call_with(inputs))

    names = sorted(specs)
    tracing.trace(graph, call, ANY_SIGNATURE, ((), specs), tuple(specs[name] for name in names))
    parameters = None
    if all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        given = {name: each.default for name, each in concrete._signature.parameters.items()}
        defaults = {name: x for name, x in given.items() if isinstance(x, EagerTensor)}
        parameters = inspect.Signature(
            [
                _Parameter(
                    name, _Parameter.KEYWORD_ONLY, default=defaults.get(name, _Parameter.empty)
                )
                for name in names
            ]
        )
    wrapper = ConcreteFunction.from_func_graph(graph, parameters)
    wrapper._arg_keywords, wrapper._num_positional_args = names, int(len(names) == 1)
    return wrapper


def signature_map(signatures: Any, children: Mapping[str, Any]) -> SignatureMap:
    """Takes the argument of `save`, and the root's children."""
    if not isinstance(children.get("signatures"), SignatureMap | None):
        raise ValueError(
            "a saved object cannot have an attribute named 'signatures', which is where a loaded "
            "model keeps its own. Pass them to `save` instead."
        )
    if signatures is None:
        signatures = _default(children)
    if not isinstance(signatures, Mapping):
        signatures = {DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures}
    wrappers = {}
    for key, function in signatures.items():
        if not isinstance(key, str):
            raise ValueError(f"a signature's key must be a string, which {key!r} is not")
        if (concrete := _concrete(function)) is None:
            raise ValueError(
                f"the signature {key!r} must be a concrete function, or a tf.function with an "
                f"input_signature, but is {function!r:.200}"
            )
        if problem := _problem(concrete):
            raise ValueError(f"the function cannot be the signature {key!r}: {problem}")
        wrappers[key] = _wrapper(concrete)
    return SignatureMap(dict(sorted(wrappers.items())))
