"""Calling a loaded model."""

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from tenon import _native, errors
from tenon._core import arrays, convert
from tenon._core.operators import Operators
from tenon._core.specs import TensorSpec
from tenon._core.tensor import Tensor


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


class Signature:
    """One of a model's computations. Call it with its inputs by name; many threads may at once."""

    def __init__(self, native: _native.Signature) -> None:
        self._native = native
        self._run = native.run
        self._inputs = _specs(native.inputs)
        self.name = native.key

    @property
    def structured_input_signature(self) -> tuple[tuple[()], dict[str, TensorSpec]]:
        """The positional inputs, of which there are none, and the named ones."""
        return (), dict(self._inputs)

    @property
    def structured_outputs(self) -> dict[str, TensorSpec]:
        """The outputs, by name."""
        return _specs(self._native.outputs)

    def unsupported_ops(self) -> list[str]:
        """Returns the op types that a call may need and that Tenon lacks."""
        return self._native.unsupported_ops()

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """Takes tensors, arrays or lists. A signature's only input may be given without its name.

        A C-ordered array of the right dtype is read where it lies, and is never changed or kept.
        """
        outputs = None if args else self._run(kwargs)
        if outputs is None:
            named = self._name_argument(args, kwargs) if args else kwargs
            values = {name: self._convert(name, value) for name, value in named.items()}
            outputs = self._run(values)
            assert outputs is not None
        return outputs

    def _name_argument(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if kwargs or len(args) != 1 or len(self._inputs) != 1:
            self._refuse(f"takes its inputs by name: {_quoted(self._inputs)}")
        return dict(zip(self._inputs, args))

    def _convert(self, name: str, value: Any) -> Any:
        spec = self._inputs.get(name)
        if spec is None:
            self._refuse(f"has no input {name!r}; its inputs are {_quoted(self._inputs)}")
        if isinstance(value, Operators):
            if value.dtype is not spec.dtype:
                self._refuse(f"needs {spec.dtype.name} for {name!r}, but got {value.dtype.name}")
            return convert.to_eager(value)
        try:
            if isinstance(value, np.ndarray):
                return arrays.to_array(value, spec.dtype)[0]
            return convert.to_eager(value, spec.dtype)
        except (TypeError, ValueError) as error:
            self._refuse(f"cannot take its input {name!r}: {error}")

    def _refuse(self, reason: str) -> NoReturn:
        raise ArgumentError(None, None, f"signature {self.name!r} {reason}") from None

    def __repr__(self) -> str:
        def describe(specs: dict[str, TensorSpec]) -> str:
            return ", ".join(f"{name}: {s.dtype.name}{s.shape}" for name, s in specs.items())

        inputs, outputs = describe(self._inputs), describe(self.structured_outputs)
        return f"<Signature {self.name}({inputs}) -> {{{outputs}}}>"


class SignatureMap(dict[str, Signature]):
    """A model's signatures, by key."""

    def __missing__(self, key: str) -> NoReturn:
        message = f"the model has no signature {key!r}; its signatures are {_quoted(self)}"
        raise SignatureKeyError(None, None, message)
