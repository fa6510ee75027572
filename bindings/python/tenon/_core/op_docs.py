"""Signatures, docstrings and type information for `raw_ops`, from the library's table of ops.

`python -m tenon._core.op_docs` prints raw_ops.pyi.
"""

import inspect
from typing import Any

from tenon import dtypes
from tenon._core import op_defs
from tenon._core.op_defs import REQUIRED, Arg, Attr, OpDef
from tenon._core.shapes import TensorShape

_STUB_HEADER = """\
# Generated: python -m tenon._core.op_docs > bindings/python/tenon/raw_ops.pyi
# ruff: noqa
# fmt: off
from collections.abc import Iterable
from typing import Any as _Any, NamedTuple

from tenon._core.tensor import Tensor
"""
_ATTR_TYPES = {"string": "str | bytes", "float": "float", "bool": "bool", "int": "int"}


def _as_written(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_written(item) for item in value]
    if isinstance(value, TensorShape):
        return value.as_list() if value else None
    return value.decode() if isinstance(value, bytes) else value


def signature(op: OpDef) -> inspect.Signature:
    """Returns the signature that TensorFlow shows, although both take only keywords."""
    defaults = {arg.keyword: REQUIRED for arg in op.inputs}
    defaults |= {attr.keyword: _as_written(attr.default) for attr in op.explicit_attrs}
    defaults["name"] = None
    empty, kind = inspect.Parameter.empty, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature(
        [
            inspect.Parameter(name, kind, default=empty if default is REQUIRED else default)
            for name, default in defaults.items()
        ]
    )


def _choices(attr: Attr) -> str:
    names = (x.name if isinstance(x, dtypes.DType) else repr(x.decode()) for x in attr.allowed)
    return ", ".join(names)


def _describe(arg: Arg) -> str:
    if arg.type_list_attr:
        return f"A list of tensors, whose dtypes are {arg.type_list_attr}."
    dtype = arg.dtype.name if arg.dtype else f"dtype {arg.type_attr}"
    if arg.number_attr:
        return f"A list of {arg.number_attr} tensors of {dtype}."
    return f"A {'reference variable' if arg.is_ref else 'tensor'} of {dtype}."


def docstring(op: OpDef) -> str:
    """Returns a description of the op's inputs, attributes and outputs."""
    lines = [f"Applies the op {op.name}. Give its arguments by keyword.", "", "Args:"]
    lines += [f"    {arg.keyword}: {_describe(arg)}" for arg in op.inputs]
    for attr in op.explicit_attrs:
        choices = f", from {_choices(attr)}" if attr.allowed else ""
        default = "" if attr.default is REQUIRED else f" Default: {_as_written(attr.default)!r}."
        lines.append(f"    {attr.keyword}: {attr.kind}{choices}.{default}")
    lines += ["    name: The name of the op, if it joins a graph.", "", "Returns:"]
    lines += [f"    {arg.keyword}: {_describe(arg)}" for arg in op.outputs]
    if not op.outputs:
        lines.append("    None, or in a graph, the operation.")
    for attr in op.attrs.values():
        if attr.allowed and attr not in op.explicit_attrs:
            lines += ["", f"{attr.name} is one of {_choices(attr)}."]
    return "\n".join(lines)


def _annotation(attr: Attr) -> str:
    if attr.kind.startswith("list("):
        text = "Iterable[_Any]"
    elif (text := _ATTR_TYPES.get(attr.kind, "_Any")) == "_Any":
        return text if attr.default is REQUIRED else "_Any = ..."
    return text if attr.default is REQUIRED else f"{text} | None = ..."


def _stub_of(op: OpDef) -> str:
    results = ["list[Tensor]" if arg.is_list else "Tensor" for arg in op.outputs]
    result, prelude = results[0] if results else "_Any", ""
    if len(results) > 1:
        result = f"_{op.name}"
        fields = ", ".join(f'("{arg.keyword}", {kind})' for arg, kind in zip(op.outputs, results))
        prelude = f'{result} = NamedTuple("{result}", [{fields}])\n'
    parameters = [f"{arg.keyword}: _Any" for arg in op.inputs]
    parameters += [f"{attr.keyword}: {_annotation(attr)}" for attr in op.explicit_attrs]
    parameters.append("name: str | None = None")
    return f"{prelude}def {op.name}(*, {', '.join(parameters)}) -> {result}: ..."


def stub() -> str:
    """Returns the text of raw_ops.pyi."""
    ops = filter(None, map(op_defs.find, op_defs.names()))
    return "\n".join([_STUB_HEADER, *map(_stub_of, ops)]) + "\n"


if __name__ == "__main__":
    print(stub(), end="")
