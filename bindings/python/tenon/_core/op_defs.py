"""The library's table of ops."""

import dataclasses
import functools
import keyword
import struct
from collections.abc import Iterator
from typing import Any

from tenon import _native, dtypes
from tenon._core.op_keywords import KEYWORDS
from tenon._core.shapes import TensorShape

# The default of an attribute that has none.
REQUIRED: Any = object()


@dataclasses.dataclass(frozen=True)
class Arg:
    """An input or output: one tensor, or a list if it has a `number_attr` or `type_list_attr`."""

    name: str
    keyword: str
    dtype: dtypes.DType | None
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_ref: bool

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)


@dataclasses.dataclass(frozen=True)
class Attr:
    """An attribute. Its `kind` is such as "int" or "list(type)"."""

    name: str
    keyword: str
    kind: str
    default: Any
    allowed: list[Any]  # Empty if anything is.


@dataclasses.dataclass(frozen=True)
class OpDef:
    """What an op takes and gives."""

    name: str
    inputs: list[Arg]
    outputs: list[Arg]
    attrs: dict[str, Attr]
    is_stateful: bool

    @functools.cached_property
    def explicit_attrs(self) -> list[Attr]:
        """Those that the inputs do not determine, with the required ones first."""
        inferred = {
            name
            for arg in self.inputs
            for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
        }
        attrs = [attr for attr in self.attrs.values() if attr.name not in inferred]
        return sorted(attrs, key=lambda attr: attr.default is not REQUIRED)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value - (value >> 63 << 64), at


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yields the numbers and values of a message that the library itself serialised."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, end = (4, at) if tag & 7 == 5 else _varint(data, at)
        if tag & 7 == 0:
            at = end
            yield tag >> 3, value
        else:
            at = end + value
            yield tag >> 3, data[end:at]


def _integers(value: int | bytes) -> Iterator[int]:
    if isinstance(value, int):
        yield value
        return
    at = 0
    while at < len(value):
        item, at = _varint(value, at)
        yield item


def _shape(data: bytes) -> TensorShape:
    if dict(_fields(data)).get(3):
        return TensorShape(None)
    sizes = [dict(_fields(dim)).get(1, 0) for number, dim in _fields(data) if number == 2]
    return TensorShape([None if size < 0 else size for size in sizes])


def _items(number: int, value: Any) -> list[Any]:
    """Reads a field that AttrValue and its ListValue number alike."""
    if number == 4:
        return [float(f"{item:.7g}") for (item,) in struct.iter_unpack("<f", value)]
    if number in (3, 5, 6):
        return list(map({3: int, 5: bool, 6: dtypes.as_dtype}[number], _integers(value)))  # type: ignore[arg-type]
    return [value if number == 2 else _shape(value) if number == 7 else None]


def _attr_value(data: bytes) -> Any:
    for number, value in _fields(data):
        if number != 1:
            return _items(number, value)[0]
        return [item for field in _fields(value) for item in _items(*field)]
    return []


def _keyword(op: str, name: str) -> str:
    name = KEYWORDS.get(op, {}).get(name, name)
    return f"{name}_" if keyword.iskeyword(name) or name == "name" else name


def _arg(op: str, data: bytes) -> Arg:
    fields = dict(_fields(data))
    name, type_attr, number_attr, type_list_attr = (
        fields.get(number, b"").decode() for number in (1, 4, 5, 6)
    )
    dtype = dtypes.as_dtype(fields[3]) if fields.get(3) else None
    is_ref = bool(fields.get(16))
    return Arg(name, _keyword(op, name), dtype, type_attr, number_attr, type_list_attr, is_ref)


def _attr(op: str, data: bytes) -> Attr:
    fields = dict(_fields(data))
    name = fields[1].decode()
    default = _attr_value(fields[3]) if 3 in fields else REQUIRED
    allowed = _attr_value(fields.get(7, b""))
    return Attr(name, _keyword(op, name), fields[2].decode(), default, allowed)


@functools.lru_cache(maxsize=4096)
def find(op_type: str) -> OpDef | None:
    """Returns the definition of an op, or None if the library lacks it."""
    data = _native.op_def(op_type) if op_type.isidentifier() else None
    if data is None:
        return None
    fields = list(_fields(data))
    attrs = [_attr(op_type, value) for number, value in fields if number == 4]
    return OpDef(
        op_type,
        inputs=[_arg(op_type, value) for number, value in fields if number == 2],
        outputs=[_arg(op_type, value) for number, value in fields if number == 3],
        attrs={attr.name: attr for attr in attrs},
        is_stateful=(17, 1) in fields,
    )


@functools.cache
def names() -> list[str]:
    """Returns the name of every op, in order."""
    ops = (dict(_fields(op))[1].decode() for _, op in _fields(_native.op_list()))
    return sorted(name for name in ops if not name.startswith("_"))
