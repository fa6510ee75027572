"""Tensors."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenon import _native, dtypes, errors
from tenon._core import context
from tenon._core.operators import Operators
from tenon._core.shapes import TensorShape


class Reference:
    """Stands for a tensor or a variable in a set or as a key, and compares by identity."""

    __slots__ = ("_wrapped",)

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        """Returns the tensor or variable."""
        return self._wrapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._wrapped!r}>"


class Tensor(Operators):
    """An array that never changes. It has a value, or is symbolic: the output of a graph's op."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def name(self) -> str:
            """Such as "add:0". Only a symbolic tensor has one."""

        @property
        def op(self) -> Any:
            """The operation that computes a symbolic tensor."""

        @property
        def graph(self) -> Any:
            """The graph of a symbolic tensor."""

        @property
        def device(self) -> str:
            """The name of the device that holds it."""

    @property
    def ndim(self) -> int | None:
        """The number of dimensions, or None if it is unknown."""
        return self.shape.rank

    def get_shape(self) -> TensorShape:
        """Returns `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. Raises ValueError if that contradicts it."""
        self.shape.assert_is_compatible_with(shape)

    def ref(self) -> Reference:
        """Returns a hashable object that stands for this tensor."""
        return Reference(self)

    experimental_ref = ref

    def _constant_value(self) -> Any:
        """Returns the value as an array if it is known without running a graph, or else None."""
        return None

    def _compares_elements(self) -> bool:
        return self.graph.building_function and context.executing_eagerly_outside_functions()

    def _refuse(self, use: str, advice: str) -> NoReturn:
        raise errors.OperatorNotAllowedInGraphError(
            f"{self!r} is symbolic: it has no value until its graph runs, so it cannot be {use}. "
            + advice
        )

    if TYPE_CHECKING:

        def numpy(self) -> Any:
            """Returns a copy of an eager tensor as an array, or the one value of a scalar."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        raise NotImplementedError(
            f"{self!r} is symbolic: it has no value until its graph runs, so NumPy cannot take it"
        )

    def __bool__(self) -> bool:
        self._refuse(
            "used as a Python bool",
            "Tenon has no AutoGraph: write `tf.cond` in place of `if`, `tf.while_loop` in place of "
            "`while`, and `&`, `|` and `~` in place of `and`, `or` and `not`.",
        )

    def __len__(self) -> int:
        raise TypeError(f"{self!r} is symbolic and has no len(); use `x.shape` or `tf.shape(x)`")

    def __iter__(self) -> Iterator["Tensor"]:
        if self.shape.rank == 0:
            raise TypeError("a scalar tensor cannot be iterated over")
        if (length := self.shape[0]) is None:
            self._refuse(
                "iterated over while its length is unknown",
                "Tenon has no AutoGraph: write `tf.while_loop` in place of `for`.",
            )
        return (self[index] for index in range(length))

    def __copy__(self) -> Self:
        return self


class EagerTensor(_native.TensorBase, Tensor):
    """A tensor with a value. Ops return them when they run at once, and `constant` makes them."""

    # For the handle of a variable, the shape and dtype of its value.
    _handle_data: tuple[TensorShape, dtypes.DType] | None = None

    @property
    def device(self) -> str:
        """The name of the device that holds it."""
        return _native.device_of(self)

    backing_device = device

    def cpu(self) -> Self:
        """Returns this tensor if it is on the CPU, and otherwise a copy there."""
        if self.device == context.DEVICE_NAME:
            return self
        from tenon import raw_ops
        from tenon._graph.scopes import device

        with device("/cpu:0"):
            return raw_ops.Identity(input=self)  # type: ignore[return-value]

    def _lacks(self, member: str) -> NoReturn:
        raise AttributeError(f"only a symbolic tensor has `{member}`, and this one is eager")

    @property
    def name(self) -> str:
        self._lacks("name")

    @property
    def op(self) -> Any:
        self._lacks("op")

    @property
    def graph(self) -> Any:
        self._lacks("graph")

    def eval(self, feed_dict: Any = None, session: Any = None) -> NoReturn:
        """Is for symbolic tensors; use `numpy`."""
        raise NotImplementedError("an eager tensor already has its value: call `numpy()`")

    def numpy(self) -> Any:
        """Returns a copy as an array, or the one value of a scalar.

        `np.asarray(tensor)` gives a read-only array without copying.
        """
        array = self._view()
        return array.copy() if array.ndim else array[()]

    def _constant_value(self) -> Any:
        return self.numpy() if self.dtype.is_numpy_compatible else None

    def _compares_elements(self) -> bool:
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        view = self._view()
        if copy or (dtype is not None and dtype != view.dtype):
            if copy is False:
                raise ValueError(f"a tensor of {self.dtype.name} cannot become {dtype} in place")
            return np.array(view, dtype)
        return view

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from tenon._core import dlpack

        return dlpack.export(self, stream, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        from tenon._core import dlpack

        return dlpack.CPU_DEVICE

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar tensor has no len()")
        return self.shape[0] or 0

    def __bool__(self) -> bool:
        return bool(self._view())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def _item(self) -> Any:
        view = self._view()
        if view.size != 1:
            raise TypeError(f"a tensor of shape {self.shape} is not one Python number")
        return view.item()

    def __index__(self) -> int:
        if self.ndim or not self.dtype.is_integer:
            raise TypeError(f"only an integer scalar is an index, not {self!r}")
        return int(self._item())

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from tenon._core.convert import to_eager

        return to_eager, (self._view(), self.dtype)

    def _text(self, as_repr: bool) -> str:
        if not self.dtype.is_numpy_compatible:
            return f"<{self.dtype.name}>"
        view = self._view()
        if not view.ndim:
            return str(view[()])
        text = repr(view) if as_repr else str(view)
        return "\n" + text if "\n" in text else text

    def __format__(self, format_spec: str) -> str:
        if not self.dtype.is_numpy_compatible:
            return format(str(self), format_spec)
        return format(self.numpy(), format_spec)

    def __str__(self) -> str:
        return f"tf.Tensor({self._text(False)}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        label = "numpy" if self.dtype.is_numpy_compatible else "value"
        return (
            f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, {label}={self._text(True)}>"
        )
