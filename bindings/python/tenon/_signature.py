"""Calling a loaded model."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from tenon import _native, errors
from tenon._core import arrays, context, convert, nest
from tenon._core.composite import CompositeTensor
from tenon._core.operators import Operators
from tenon._core.printable import printable
from tenon._core.specs import TensorSpec
from tenon._core.tensor import Tensor
from tenon._core.trackable import Trackable
from tenon._export.source import Source, raise_closed

_SPARSE_PARTS = ("indices", "values", "dense_shape")
_SPARSE_SPEC, _RAGGED_SPEC = 1, 3
_thread = context.state


class ArgumentError(errors.InvalidArgumentError, TypeError):
    """A call's arguments do not fit. It is also a TypeError, which is what TensorFlow raises."""


class SignatureKeyError(errors.NotFoundError, KeyError):
    """A model has no such signature. It is also a KeyError, as for any mapping."""


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _specs(infos: list[tuple[str, int, list[int] | None]]) -> dict[str, TensorSpec]:
    return {
        name: TensorSpec(dims and [None if dim < 0 else dim for dim in dims], dtype, name)
        for name, dtype, dims in infos
    }


def tensor_names(infos: Mapping[str, Any]) -> dict[str, str]:
    """Returns the tensors of a SignatureDef's inputs or outputs, named as the core names them."""
    names = {}
    for key, info in infos.items():
        if info.HasField("coo_sparse"):
            for part in _SPARSE_PARTS:
                names[f"{key}/{part}"] = getattr(info.coo_sparse, f"{part}_tensor_name")
        elif info.HasField("composite_tensor"):
            components = info.composite_tensor.components
            parts: Iterable[Any] = {
                _SPARSE_SPEC: _SPARSE_PARTS,
                _RAGGED_SPEC: ["values", *(f"row_splits_{i}" for i in range(len(components)))],
            }.get(info.composite_tensor.type_spec.type_spec_class, range(len(components)))
            names |= tensor_names({f"{key}/{p}": each for p, each in zip(parts, components)})
        else:
            names[key] = info.name
    return names


class _Outputs(dict[str, Any]):
    """Holds a composite as its parts, and puts it together when it is asked for."""

    def __missing__(self, key: str) -> Any:
        if f"{key}/dense_shape" in self:
            from tenon._core.sparse_tensor import SparseTensor

            return SparseTensor(*(self[f"{key}/{part}"] for part in _SPARSE_PARTS))
        if f"{key}/row_splits_0" not in self:
            raise KeyError(key)
        from tenon._ops.ragged import RaggedTensor

        count = sum(name.startswith(f"{key}/row_splits_") for name in self)
        splits = [self[f"{key}/row_splits_{i}"] for i in range(count)]
        return RaggedTensor.from_nested_row_splits(self[f"{key}/values"], splits, validate=False)


def _at_hand(value: Any) -> Any:
    return convert.to_eager(value) if isinstance(value, Operators) else value


def _components(composite: Any) -> list[Any]:
    return nest.flatten(composite, expand_composites=True)


class Signature:
    """One of a model's computations. Call it with its inputs by name; many threads may at once.

    A plain call runs in the model's session. For all else it stands for a `ConcreteFunction`, which
    is loaded when first needed: a program that only serves does not even import that class.
    """

    def __init__(self, native: _native.Signature, source: Source) -> None:
        self._source = source
        self._run, self._unsupported_ops = native.run, native.unsupported_ops
        self._outputs = native.outputs
        self._inputs = _specs(native.inputs)
        self._has_composites = any(name.endswith("/values") for name, _, _ in self._outputs)
        self._is_as_saved = True
        self.key = native.key

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        from tenon._graph.concrete_function import ConcreteFunction

        return ConcreteFunction

    def _release(self) -> None:
        """Lets go of the closed session, and so of its graph."""
        self._run = self._unsupported_ops = raise_closed

    def _function_for(self, inputs: Iterable[str]) -> Any:
        return self._source.loader().signature(self.key, list(inputs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "key" not in vars(self):
            raise AttributeError(name)
        if name in ("set_external_captures", "replace_capture_with_deferred_capture"):
            self._is_as_saved = False  # The session would not see the change.
        return getattr(self._function_for(self._inputs), name)

    @property
    def structured_input_signature(self) -> tuple[tuple[()], dict[str, TensorSpec]]:
        """The positional inputs, of which there are none, and the named ones."""
        return (), dict(self._inputs)

    @property
    def structured_outputs(self) -> dict[str, TensorSpec]:
        """The outputs, by name."""
        return _specs(self._outputs)

    def unsupported_ops(self) -> list[str]:
        """Returns the op types that a call may need and that Tenon lacks."""
        return self._unsupported_ops()

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Takes tensors, arrays or lists. A signature's only input may be given without its name.

        A C-ordered array of the right dtype is read where it lies, and is never changed or kept.
        """
        outputs: dict[str, Any] | None
        if _thread.tapes or (_thread.graphs and context.inside_function()) or not self._is_as_saved:
            outputs = self._call_as_function(self._values(args, kwargs))
        elif args or (outputs := self._run(kwargs)) is None:
            values = self._values(args, kwargs)
            outputs = self._run({name: _at_hand(value) for name, value in values.items()})
            assert outputs is not None
        return _Outputs(outputs) if self._has_composites else outputs

    def _call_as_function(self, values: dict[str, Any]) -> dict[str, Any]:
        from tenon._graph.call_types import Inputs

        try:
            function, inputs = self._function_for(values), Inputs()
        except ValueError as error:
            self._refuse(f"cannot run on the inputs {_quoted(values)}: {error}")
        for name in function._arg_keywords:
            if name not in values:
                parameter = function._signature.parameters.get(name)
                if parameter is None or parameter.default is parameter.empty:
                    self._refuse(f"needs the input {name!r}, which is missing")
                values[name] = self._convert(name, parameter.default)
            inputs.tensors.append(convert.convert_to_tensor(values[name], self._inputs[name].dtype))
        outputs: dict[str, Any] = function._call_with(inputs)
        if all(isinstance(each, Tensor) for each in outputs.values()):
            return outputs
        return dict(zip(self.structured_outputs, _components(outputs)))

    def _values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if args and (kwargs or len(args) != 1 or len(self._inputs) != 1):
            self._refuse(f"takes its inputs by name: {_quoted(self._inputs)}")
        values: dict[str, Any] = {}
        for name, value in zip(self._inputs, args) if args else kwargs.items():
            parts = [each for each in self._inputs if each.startswith(f"{name}/")]
            if parts and isinstance(value, CompositeTensor):
                values.update(zip(parts, _components(value)))
            else:
                values[name] = value
        return {name: self._convert(name, value) for name, value in values.items()}

    def _convert(self, name: str, value: Any) -> Any:
        spec = self._inputs.get(name)
        if spec is None:
            self._refuse(f"has no input {name!r}; its inputs are {_quoted(self._inputs)}")
        if isinstance(value, Operators):
            if value.dtype is not spec.dtype:
                self._refuse(f"needs {spec.dtype.name} for {name!r}, but got {value.dtype.name}")
            return value
        try:
            if isinstance(value, np.ndarray):
                return arrays.to_array(value, spec.dtype)[0]
            return convert.to_eager(value, spec.dtype)
        except (TypeError, ValueError) as error:
            self._refuse(f"cannot take its input {name!r}: {error}")

    def _refuse(self, reason: str) -> NoReturn:
        raise ArgumentError(None, None, f"signature {self.key!r} {reason}") from None

    def __repr__(self) -> str:
        def describe(specs: dict[str, TensorSpec]) -> str:
            return ", ".join(f"{name}: {s.dtype.name}{s.shape}" for name, s in specs.items())

        inputs, outputs = describe(self._inputs), describe(self.structured_outputs)
        return printable(f"<Signature {self.key}({inputs}) -> {{{outputs}}}>")


class SignatureMap(Mapping[str, Any], Trackable):
    """A model's signatures, by key."""

    def __init__(self, signatures: dict[str, Any]) -> None:
        self._signatures = signatures

    def __getitem__(self, key: str) -> Any:
        try:
            return self._signatures[key]
        except KeyError:
            message = f"the model has no signature {key!r}; its signatures are {_quoted(self)}"
            raise SignatureKeyError(None, None, message) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __repr__(self) -> str:
        return f"SignatureMap({self._signatures!r})"
