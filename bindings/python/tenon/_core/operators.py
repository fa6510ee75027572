"""Python's operators, for tensors and variables."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.shapes import TensorShape

if TYPE_CHECKING:
    from tenon._core.tensor import Tensor

_Binary: TypeAlias = Callable[[Any, Any], "Tensor"]

_WIDE_INTEGERS = (dtypes.int32, dtypes.int64, dtypes.uint32, dtypes.uint64)


def _convert(value: Any, hint: dtypes.DType | None = None) -> "Tensor":
    from tenon._core.convert import convert_to_tensor

    return convert_to_tensor(value, dtype_hint=hint)


def _binary(name: str, compute: _Binary) -> tuple[_Binary, _Binary]:
    """Returns the methods for `self <op> other` and `other <op> self`."""

    def forward(self: Any, other: Any) -> Any:
        try:
            return compute(self, other)
        except (TypeError, ValueError):
            if isinstance(other, Operators):
                raise
            try:
                other = _convert(other, self.dtype)
            except (TypeError, ValueError):
                # Such as a ragged tensor, which has operators of its own.
                if hasattr(type(other), f"__r{name}__") and not isinstance(other, list | tuple):
                    return NotImplemented
                raise
            if other.dtype is self.dtype or not context.executing_eagerly():
                raise
        return compute(self, other)  # So that the op itself reports the two dtypes.

    def reflected(self: Any, other: Any) -> Any:
        return compute(other, self)

    forward.__name__, reflected.__name__ = f"__{name}__", f"__r{name}__"
    return forward, reflected


def _dtype_of(x: Any, y: Any) -> dtypes.DType:
    return (x if isinstance(x, Operators) else y).dtype


def _add(x: Any, y: Any) -> "Tensor":
    if _dtype_of(x, y) is dtypes.string:
        return raw_ops.Add(x=x, y=y, name="add")
    return raw_ops.AddV2(x=x, y=y, name="add")


def _divide(x: Any, y: Any) -> "Tensor":
    dtype = _dtype_of(x, y).base_dtype
    if dtype.is_integer or (isinstance(y, Operators) and y.dtype is not dtype):
        x, y = _convert(x, dtype), _convert(y, dtype)
        if x.dtype.base_dtype is not y.dtype.base_dtype:
            raise TypeError(f"`/` needs one dtype, but got {x.dtype.name} and {y.dtype.name}")
        if dtype.is_integer:
            real = dtypes.float64 if dtype in _WIDE_INTEGERS else dtypes.float32
            x, y = raw_ops.Cast(x=x, DstT=real), raw_ops.Cast(x=y, DstT=real)
    return raw_ops.RealDiv(x=x, y=y, name="truediv")


def _matmul(x: Any, y: Any) -> "Tensor":
    dtype = _dtype_of(x, y)
    if not isinstance(x, Operators):
        x = _convert(x, dtype)
    if not isinstance(y, Operators):
        y = _convert(y, dtype)
    ranks = x.shape.rank, y.shape.rank
    if None in ranks or max(ranks) > 2:
        return raw_ops.BatchMatMulV2(x=x, y=y, name="matmul")
    return raw_ops.MatMul(a=x, b=y, name="matmul")


def _and(x: Any, y: Any) -> "Tensor":
    op = raw_ops.LogicalAnd if _dtype_of(x, y).is_bool else raw_ops.BitwiseAnd
    return op(x=x, y=y, name="and")


def _or(x: Any, y: Any) -> "Tensor":
    op = raw_ops.LogicalOr if _dtype_of(x, y).is_bool else raw_ops.BitwiseOr
    return op(x=x, y=y, name="or")


def _xor(x: Any, y: Any) -> "Tensor":
    if _dtype_of(x, y).is_bool:
        return raw_ops.NotEqual(x=x, y=y, name="xor")
    return raw_ops.BitwiseXor(x=x, y=y, name="xor")


class Operators:
    """Arithmetic, comparison and indexing, element by element and with broadcasting."""

    __slots__ = ()
    # Makes `array + tensor` a tensor.
    __array_priority__ = 100

    if TYPE_CHECKING:

        @property
        def dtype(self) -> dtypes.DType:
            """The type of the elements."""

        @property
        def shape(self) -> TensorShape:
            """What is known of the dimensions."""

    def _compares_elements(self) -> bool:
        """In a version 1 graph `==` is identity instead, so that tensors can be keys of feeds."""
        raise NotImplementedError

    __add__, __radd__ = _binary("add", _add)
    __sub__, __rsub__ = _binary("sub", lambda x, y: raw_ops.Sub(x=x, y=y, name="sub"))
    __mul__, __rmul__ = _binary("mul", lambda x, y: raw_ops.Mul(x=x, y=y, name="mul"))
    __truediv__, __rtruediv__ = _binary("truediv", _divide)
    __floordiv__, __rfloordiv__ = _binary(
        "floordiv", lambda x, y: raw_ops.FloorDiv(x=x, y=y, name="floordiv")
    )
    __mod__, __rmod__ = _binary("mod", lambda x, y: raw_ops.FloorMod(x=x, y=y, name="mod"))
    __pow__, __rpow__ = _binary("pow", lambda x, y: raw_ops.Pow(x=x, y=y, name="pow"))
    __matmul__, __rmatmul__ = _binary("matmul", _matmul)
    __and__, __rand__ = _binary("and", _and)
    __or__, __ror__ = _binary("or", _or)
    __xor__, __rxor__ = _binary("xor", _xor)

    def __neg__(self) -> "Tensor":
        return raw_ops.Neg(x=self)

    def __abs__(self) -> "Tensor":
        if self.dtype.is_complex:
            return raw_ops.ComplexAbs(x=self, Tout=self.dtype.real_dtype, name="Abs")
        return raw_ops.Abs(x=self)

    def __invert__(self) -> "Tensor":
        return raw_ops.LogicalNot(x=self) if self.dtype.is_bool else raw_ops.Invert(x=self)

    def __lt__(self, other: Any) -> "Tensor":
        return raw_ops.Less(x=self, y=other)

    def __le__(self, other: Any) -> "Tensor":
        return raw_ops.LessEqual(x=self, y=other)

    def __gt__(self, other: Any) -> "Tensor":
        return raw_ops.Greater(x=self, y=other)

    def __ge__(self, other: Any) -> "Tensor":
        return raw_ops.GreaterEqual(x=self, y=other)

    def __eq__(self, other: Any) -> Any:
        if other is None or not self._compares_elements():
            return self is other
        return raw_ops.Equal(x=self, y=other, incompatible_shape_error=False)

    def __ne__(self, other: Any) -> Any:
        if other is None or not self._compares_elements():
            return self is not other
        return raw_ops.NotEqual(x=self, y=other, incompatible_shape_error=False)

    def __hash__(self) -> int:
        if self._compares_elements():
            raise TypeError(
                "a tensor or variable is unhashable, as `==` compares its elements; "
                "use `x.ref()` as the key"
            )
        return id(self)

    def __getitem__(self, key: Any) -> "Tensor":
        """Takes integers, slices, `...`, `None` and scalar tensors, or one boolean mask."""
        from tenon._core import slicing

        return slicing.get_item(self, key)
