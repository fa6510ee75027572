"""Rewrites a graph so that one node works on another dtype. Only the oracle imports this."""

import collections
import functools

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from . import values as v
from .client import DTYPES
from .op_graphs import write_tensor

HANDLES = {tf.resource.as_datatype_enum, tf.variant.as_datatype_enum}
PLAIN = {number for number, dtype in DTYPES.items() if dtype in v.ALL}


@functools.cache
def type_attrs(op):
    return {attr.name: attr for attr in op_def_registry.get(op).attr if attr.type == "type"}


@functools.cache
def cpu_kernels(op):
    """For each of TensorFlow's CPU kernels, the plain dtypes that it takes by attribute."""
    allowed = {name: set(a.allowed_values.list.type or PLAIN) for name, a in type_attrs(op).items()}
    found = []
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            limits = {each.name: set(each.allowed_values.list.type) for each in kernel.constraint}
            found.append({name: x & limits.get(name, x) & PLAIN for name, x in allowed.items()})
    return found


def dtypes_of(node):
    return {
        name: (node.attr[name] if name in node.attr else attr.default_value).type  # noqa: SIM401
        for name, attr in type_attrs(node.op).items()
    }


def has_kernel(node):
    plain = {name: dtype for name, dtype in dtypes_of(node).items() if dtype in PLAIN}
    return any(
        all(x in kernel[name] for name, x in plain.items()) for kernel in cpu_kernels(node.op)
    )


def converted(array, dtype):
    """Much the same values, where `dtype` can hold them."""
    if array.dtype == v.string:
        array = np.vectorize(len, [int])(array)
    if array.dtype in v.COMPLEXES and dtype not in v.COMPLEXES:
        array = array.real
    if dtype in v.INTEGERS and array.dtype not in [*v.INTEGERS, v.bool_]:
        finite = np.nan_to_num(array.astype(v.float64)).clip(-9, 9)
        array = np.copysign(np.floor(abs(finite)) + 1, finite)  # No zeros to divide by.
    if dtype in v.UNSIGNED:
        array = abs(array)
    if dtype in v.COMPLEXES and array.dtype not in v.COMPLEXES:
        array = array * (1 + 0.25j)
    return v.array(np.asarray(array > 0 if dtype == v.bool_ else array), dtype)


def producer(tensor):
    return tensor.lstrip("^").partition(":")[0]


def port_types(node, args):
    """For each input or output, (node, attribute) if that gives its type, or a fixed dtype."""
    types = []
    for arg in args:
        if arg.type_list_attr:
            types += node.attr[arg.type_list_attr].list.type
        else:
            count = node.attr[arg.number_attr].i if arg.number_attr else 1
            types += [arg.type or (node.name, arg.type_attr)] * count
    return types


def type_links(nodes):
    """For each (node, attribute), the others and the fixed dtypes that must be equal to it."""
    links = collections.defaultdict(set)

    def link(a, b):
        links[a].add(b)
        links[b].add(a)

    def element_types(node):
        for name, dtype in dtypes_of(node).items():
            if name not in ("Tindices", "Index", "shape_type", "Tsplits"):
                yield (node.name, name), dtype

    for node in nodes.values():
        wanted = port_types(node, op_def_registry.get(node.op).input_arg)
        for tensor, consumed in zip(node.input, wanted, strict=False):
            source = nodes[producer(tensor)]
            outputs = port_types(source, op_def_registry.get(source.op).output_arg)
            link(consumed, outputs[int(tensor.partition(":")[2] or 0)])
            if consumed in HANDLES or "Table" in source.op:
                for ours, dtype in element_types(node):
                    for theirs, other in element_types(source):
                        if dtype == other:
                            link(ours, theirs)
    return links


def reachable(starts, neighbours):
    found, pending = set(starts), list(starts)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


def retype(graph_def, name, changes):
    """Sets type attributes of a node, and all that must match them.

    Returns the names of the changed nodes, and of those among them that cannot run any more.
    """
    nodes = {node.name: node for node in graph_def.node}
    links, changed, broken = type_links(nodes), set(), set()
    for attr, dtype in changes.items():
        tied = reachable([(name, attr)], lambda x: [y for y in links[x] if isinstance(y, tuple)])
        for each in tied:
            node = nodes[each[0]]
            node.attr[each[1]].type = dtype
            node.ClearField("experimental_type")
            changed.add(node.name)
            if not links[each] <= tied:
                broken.add(node.name)
            if node.op == "Const":
                value = converted(tf.make_ndarray(node.attr["value"].tensor), DTYPES[dtype])
                node.attr["value"].Clear()
                write_tensor(node.attr["value"].tensor, value)
    return changed, broken | {each for each in changed if not has_kernel(nodes[each])}
