"""Prints ops' signatures in OpSpec's notation, and their CPU dtypes, as TensorFlow has them.

usage: op_signatures.py OP...     (needs tensorflow)
"""

from __future__ import annotations

import sys
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

REAL_NAMES = "float32 float64 int32 uint8 int16 int8 int64 bfloat16 uint16 float16 uint32 uint64"
REAL = set(REAL_NAMES.split())
QUANTIZED = {"qint8", "quint8", "qint32", "qint16", "quint16"}
NAMED_SETS = {
    "numbertype": REAL | QUANTIZED | {"complex64", "complex128"},
    "realnumbertype": REAL,
    "quantizedtype": QUANTIZED,
}


def dtype_name(number: int) -> str:
    return str(tf.as_dtype(number).name)


def argument(arg: Any) -> str:
    kind = arg.type_attr or arg.type_list_attr or dtype_name(arg.type)
    kind = f"{arg.number_attr}*{kind}" if arg.number_attr else kind
    return f"{arg.name}: Ref({kind})" if arg.is_ref else f"{arg.name}: {kind}"


def literal(field: str, value: Any) -> str:
    if field == "type":
        return dtype_name(value)
    if field == "s":
        return f"'{value.decode()}'"
    if field == "shape":
        return "?" if value.unknown_rank else str([dim.size for dim in value.dim])
    if field == "list":
        items = [literal(each.name, item) for each, items in value.ListFields() for item in items]
        return f"[{', '.join(items)}]"
    return f"{value:.7g}" if field == "f" else str(value).lower()


def attribute(attr: Any) -> str:
    kind: str = attr.type
    if types := [dtype_name(number) for number in attr.allowed_values.list.type]:
        names = [name for name, members in NAMED_SETS.items() if members == set(types)]
        kind = kind.replace("type", names[0] if names else "{" + ", ".join(types) + "}")
    if strings := [item.decode() for item in attr.allowed_values.list.s]:
        words = [item if item.isidentifier() else f"'{item}'" for item in strings]
        kind = kind.replace("string", "{" + ", ".join(words) + "}")
    text = f"{attr.name}: {kind}" + (f" >= {attr.minimum}" if attr.has_minimum else "")
    if field := attr.default_value.WhichOneof("value"):
        text += " = " + literal(field, getattr(attr.default_value, field))
    return text


def cpu_dtypes(name: str) -> str:
    dtypes: dict[str, set[str]] = {}
    for kernel in kernels.get_registered_kernels_for_op(name).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            for each in kernel.constraint:
                names = map(dtype_name, each.allowed_values.list.type)
                dtypes.setdefault(each.name, set()).update(names)
    return "; ".join(f"{attr}: {' '.join(sorted(names))}" for attr, names in dtypes.items())


def describe(name: str) -> str:
    op = op_def_registry.get(name)
    if op is None:
        return f"TensorFlow has no op named {name}"
    inputs, outputs = (", ".join(map(argument, args)) for args in (op.input_arg, op.output_arg))
    return (
        f"{name}({inputs}) -> ({outputs})\n  attrs: {'; '.join(map(attribute, op.attr))}\n"
        f"  cpu{' (stateful)' if op.is_stateful else ''}: {cpu_dtypes(name)}"
    )


if __name__ == "__main__":
    sys.exit(print("\n".join(map(describe, sys.argv[1:]))) if sys.argv[1:] else __doc__)
