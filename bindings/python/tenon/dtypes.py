"""The types of a tensor's elements."""

import builtins
import functools
from typing import Any

import numpy as np

_BY_NUMBER: dict[int, "DType"] = {}
_BY_NAME: dict[str, "DType"] = {}


class DType:
    """A type of element, such as `tenon.float32`. `as_dtype` finds one."""

    def __init__(self, name: str, number: int) -> None:
        self.name = name
        self.as_datatype_enum = number
        _BY_NAME[name] = _BY_NUMBER[number] = self

    @property
    def as_numpy_dtype(self) -> Any:
        """The NumPy scalar type, such as `np.float32`. For strings it is `object`."""
        dtype = _numpy_dtype_of(self.as_datatype_enum)
        if dtype is None:
            raise TypeError(f"NumPy has no dtype for {self!r}")
        if self is string:
            return object
        return dtype if dtype.names else dtype.type

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tenon.{self.name}"


# For a tensor that a signature names and that neither it nor the graph describes.
_invalid = DType("invalid", 0)
float32 = DType("float32", 1)
float64 = DType("float64", 2)
int32 = DType("int32", 3)
uint8 = DType("uint8", 4)
int16 = DType("int16", 5)
int8 = DType("int8", 6)
string = DType("string", 7)
complex64 = DType("complex64", 8)
int64 = DType("int64", 9)
bool = DType("bool", 10)
qint8 = DType("qint8", 11)
quint8 = DType("quint8", 12)
qint32 = DType("qint32", 13)
bfloat16 = DType("bfloat16", 14)
qint16 = DType("qint16", 15)
quint16 = DType("quint16", 16)
uint16 = DType("uint16", 17)
complex128 = DType("complex128", 18)
float16 = DType("float16", 19)
resource = DType("resource", 20)
variant = DType("variant", 21)
uint32 = DType("uint32", 22)
uint64 = DType("uint64", 23)
float8_e5m2 = DType("float8_e5m2", 24)
float8_e4m3fn = DType("float8_e4m3fn", 25)
float8_e4m3fnuz = DType("float8_e4m3fnuz", 26)
float8_e4m3b11fnuz = DType("float8_e4m3b11fnuz", 27)
float8_e5m2fnuz = DType("float8_e5m2fnuz", 28)
int4 = DType("int4", 29)
uint4 = DType("uint4", 30)
half = float16
double = float64


def as_dtype(type_value: Any) -> DType:
    """Takes a DType, its name or number, or anything that `np.dtype` takes."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, int):
        found = _BY_NUMBER.get(type_value)
    elif isinstance(type_value, str):
        found = _BY_NAME.get(type_value)
    if found is None and type_value is not None:
        dtype = np.dtype(type_value)
        name = dtype.names[0] if dtype.names else dtype.name
        found = string if dtype.kind in "OSUT" else _BY_NAME.get(name)
    if found is None:
        raise TypeError(f"{type_value!r} is not a type of tensor element")
    return found


@functools.cache
def _numpy_dtype_of(number: int) -> np.dtype[Any] | None:
    """The dtype of the arrays that hold such tensors, if there is one."""
    name = _BY_NUMBER[number].name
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
