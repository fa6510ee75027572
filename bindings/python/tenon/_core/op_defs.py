"""The library's table of ops."""

import dataclasses
import functools
import keyword
from typing import Any

import numpy as np

from tenon import _native, dtypes
from tenon._core.op_keywords import KEYWORDS

# The default of an attribute that has none.
REQUIRED: Any = object()

# By TF_AttrType.
_KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func")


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


def _keyword(op: str, name: str) -> str:
    name = KEYWORDS.get(op, {}).get(name, name)
    return f"{name}_" if keyword.iskeyword(name) or name == "name" else name


def _attr(op: str, name: str, number: int, is_list: bool, default: Any, allowed: Any) -> Attr:
    kind = _KINDS[number]
    if default is None:
        default = REQUIRED
    elif kind == "float":
        default = [float(str(np.float32(item))) for item in default]  # As it was written.
    if default is not REQUIRED and not is_list:
        default = default[0]
    return Attr(name, _keyword(op, name), f"list({kind})" if is_list else kind, default, allowed)


@functools.lru_cache(maxsize=4096)
def find(op_type: str) -> OpDef | None:
    """Returns the definition of an op, or None if the library lacks it."""
    info = _native.op_info(op_type) if op_type.isidentifier() else None
    if info is None:
        return None
    inputs, outputs = (
        [Arg(name, _keyword(op_type, name), *rest) for name, *rest in args] for args in info[:2]
    )
    attrs = {attr[0]: _attr(op_type, *attr) for attr in info[2]}
    return OpDef(op_type, inputs, outputs, attrs, is_stateful=info[3])


def names() -> list[str]:
    """Returns the name of every op, in order."""
    return [name for name in _native.op_names() if not name.startswith("_")]
