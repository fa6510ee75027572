"""Compares op definitions with TensorFlow's, and prints the differences by op as JSON.

usage: python -m harness.op_definitions SERIALIZED_OP_LIST
"""

import json
import sys
from pathlib import Path

from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry


def essentials(op):
    """What decides whether a graph is valid and what it means, as lines of text."""
    lines = set()
    for kind, args in (("input", op.input_arg), ("output", op.output_arg)):
        for position, arg in enumerate(args):
            typing = (arg.type, arg.type_attr, arg.number_attr, arg.type_list_attr, arg.is_ref)
            lines.add(f"{kind} {position}: {arg.name} {typing}")
    for attr in op.attr:
        allowed = sorted({*attr.allowed_values.list.type, *attr.allowed_values.list.s})
        default = " ".join(str(attr.default_value).split())
        minimum = attr.minimum if attr.has_minimum else None
        lines.add(f"attr {attr.name}: {attr.type} in {allowed} >= {minimum} = {default}")
    return lines


def differences(ours):
    if (theirs := op_def_registry.get(ours.name)) is None:
        return ["TensorFlow has no such op"]
    got, want = essentials(ours), essentials(theirs)
    return sorted([f"{line} (ours)" for line in got - want] + [f"{line}" for line in want - got])


if __name__ == "__main__":
    ops = op_def_pb2.OpList.FromString(Path(sys.argv[1]).read_bytes()).op
    print(json.dumps({op.name: differences(op) for op in ops}))
