"""The types of a tensor's elements."""

import builtins
import functools
import types
from typing import TYPE_CHECKING, Any

import numpy as np

_BY_NUMBER: dict[int, "DType"] = {}
_BY_NAME: dict[str, "DType"] = {}
_REFERENCE_OFFSET = 100


class DType:
    """A type of element, such as `tenon.float32`. There is one object for each."""

    __slots__ = ("as_datatype_enum", "name")
    name: str
    as_datatype_enum: int

    def __new__(cls, type_enum: Any) -> "DType":
        return as_dtype(type_enum)

    @property
    def as_numpy_dtype(self) -> Any:
        """The NumPy scalar type, such as `np.float32`. For strings it is `object`."""
        dtype = _numpy_dtype_of(self.as_datatype_enum)
        if dtype is None:
            raise TypeError(f"NumPy has no dtype for {self!r}")
        if self.base_dtype is string:
            return object
        return dtype if dtype.names else dtype.type

    @property
    def _is_ref_dtype(self) -> builtins.bool:
        return self.as_datatype_enum > _REFERENCE_OFFSET

    @property
    def base_dtype(self) -> "DType":
        """This dtype, or for a reference to a version 1 variable, that of its elements."""
        return _BY_NUMBER[self.as_datatype_enum % _REFERENCE_OFFSET]

    @property
    def real_dtype(self) -> "DType":
        """The dtype of a complex number's parts, or else this one."""
        return {complex64: float32, complex128: float64}.get(self.base_dtype, self)

    @property
    def is_bool(self) -> builtins.bool:
        """Whether it is `bool`."""
        return self.base_dtype is bool

    @property
    def is_floating(self) -> builtins.bool:
        """Whether it is a real floating-point type."""
        return self.name.startswith(("float", "bfloat"))

    @property
    def is_complex(self) -> builtins.bool:
        """Whether it is a complex type."""
        return self.name.startswith("complex")

    @property
    def is_integer(self) -> builtins.bool:
        """Whether it is an integer type that is not quantised."""
        return self.name.startswith(("int", "uint"))

    @property
    def is_unsigned(self) -> builtins.bool:
        """Whether it is an unsigned integer type that is not quantised."""
        return self.name.startswith("uint")

    @property
    def is_quantized(self) -> builtins.bool:
        """Whether it is a quantised type."""
        return self.name.startswith("q")

    @property
    def is_numeric(self) -> builtins.bool:
        """Whether its elements are numbers, which booleans are not."""
        return self.is_floating or self.is_integer or self.is_complex or self.is_quantized

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        """Whether NumPy can hold its elements."""
        return self.base_dtype not in (resource, variant)

    @property
    def size(self) -> int:
        """The bytes in one element, or 0 if that varies."""
        dtype = _numpy_dtype_of(self.as_datatype_enum)
        return 0 if dtype is None or dtype.kind == "O" else dtype.itemsize

    def _range(self) -> Any:
        if not (self.is_floating or self.is_integer):
            raise TypeError(f"{self.name} has no least or greatest value")
        import ml_dtypes

        return (ml_dtypes.finfo if self.is_floating else ml_dtypes.iinfo)(self.as_numpy_dtype)

    @property
    def min(self) -> Any:
        """The least finite value."""
        return self._range().min

    @property
    def max(self) -> Any:
        """The greatest finite value."""
        return self._range().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities in this type."""
        if self.is_bool:
            return False, True
        if not (self.is_floating or self.is_integer):
            raise ValueError(f"{self.name} has no range of intensities")
        return 0, 1 if self.is_floating else self.max

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Returns whether `other` is this dtype, or a reference to it."""
        other = as_dtype(other)
        return self is other or self is other.base_dtype

    def __eq__(self, other: object) -> builtins.bool:
        if type(other) is DType:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return as_dtype, (self.name,)

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"

    def __repr__(self) -> str:
        return f"tf.{self.name}"


def _define(name: str, number: int) -> DType:
    dtype = object.__new__(DType)
    dtype.name, dtype.as_datatype_enum = name, number
    _BY_NAME[name] = _BY_NUMBER[number] = dtype
    if 0 < number < _REFERENCE_OFFSET:
        _define(f"{name}_ref", number + _REFERENCE_OFFSET)
    return dtype


# For a tensor that a signature names and that neither it nor the graph describes.
_invalid = _define("invalid", 0)
float32 = _define("float32", 1)
float64 = _define("float64", 2)
int32 = _define("int32", 3)
uint8 = _define("uint8", 4)
int16 = _define("int16", 5)
int8 = _define("int8", 6)
string = _define("string", 7)
complex64 = _define("complex64", 8)
int64 = _define("int64", 9)
bool = _define("bool", 10)
qint8 = _define("qint8", 11)
quint8 = _define("quint8", 12)
qint32 = _define("qint32", 13)
bfloat16 = _define("bfloat16", 14)
qint16 = _define("qint16", 15)
quint16 = _define("quint16", 16)
uint16 = _define("uint16", 17)
complex128 = _define("complex128", 18)
float16 = _define("float16", 19)
resource = _define("resource", 20)
variant = _define("variant", 21)
uint32 = _define("uint32", 22)
uint64 = _define("uint64", 23)
float8_e5m2 = _define("float8_e5m2", 24)
float8_e4m3fn = _define("float8_e4m3fn", 25)
float8_e4m3fnuz = _define("float8_e4m3fnuz", 26)
float8_e4m3b11fnuz = _define("float8_e4m3b11fnuz", 27)
float8_e5m2fnuz = _define("float8_e5m2fnuz", 28)
int4 = _define("int4", 29)
uint4 = _define("uint4", 30)
half = float16
double = float64
_BY_NAME.update(half=half, float=float32, double=double)

experimental = types.SimpleNamespace(
    float8_e4m3fn=float8_e4m3fn, float8_e5m2=float8_e5m2, int4=int4, uint4=uint4
)

QUANTIZED_DTYPES = frozenset([qint8, quint8, qint16, quint16, qint32])


def as_dtype(type_value: Any) -> DType:
    """Takes a DType, its name or number, or anything that `np.dtype` takes."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, int):
        found = _BY_NUMBER.get(type_value)
    elif isinstance(type_value, str):
        found = _BY_NAME.get(type_value)
    elif type_value is float:
        found = float32
    elif isinstance(type_value, np.ndarray | np.generic):
        found = _from_numpy(type_value.dtype)
    if found is None and isinstance(type_value, type | str | np.dtype):
        found = _from_numpy(np.dtype(type_value))
    if found is None:
        raise TypeError(f"{type_value!r} is not a type of tensor element")
    return found


@functools.lru_cache(maxsize=256)
def _from_numpy(dtype: np.dtype[Any]) -> DType | None:
    if dtype.kind in "OSUT":
        return string
    return _BY_NAME.get(dtype.names[0] if dtype.names else dtype.name)


@functools.cache
def _numpy_dtype_of(number: int) -> np.dtype[Any] | None:
    """The dtype of the arrays that hold such tensors, if there is one."""
    name = _BY_NUMBER[number].base_dtype.name
    if name in ("invalid", "resource", "variant"):
        return None
    if name == "string":
        return np.dtype(object)
    if name.startswith("q"):
        return np.dtype([(name, name[1:])])
    if name.startswith(("bfloat", "float8")) or name in ("int4", "uint4"):
        import ml_dtypes  # Few models need it, so the others do not wait for it.

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in ("cast", "complex", "saturate_cast"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import tenon

        return getattr(tenon, name)
