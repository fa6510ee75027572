"""Writes a case of one op as GraphDefs, by hand, so that nothing validates it on the way."""

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import graph_pb2
from tensorflow.python.framework import op_def_registry

from . import values as v
from .answers import Answer, Run, Variant
from .client import DTYPE_NUMBERS, DTYPES

LIST_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type"}


def dtype_number(dtype):
    if isinstance(dtype, str):
        return tf.as_dtype(dtype).as_datatype_enum
    return DTYPE_NUMBERS[v.array([], dtype).dtype]


def is_typed(value):
    return isinstance(value, np.ndarray | np.generic)


def natural_array(value):
    """An array as it is; Python values as float32, int32, complex64, bool or string."""
    guess = np.asarray(value)
    if guess.dtype.kind in "OSU":
        return v.strings(value)
    if is_typed(value):
        return guess
    if guess.dtype.kind == "i" and np.array_equal(guess, guess.astype(v.int32)):
        return guess.astype(v.int32)
    return guess.astype({"f": v.float32, "c": v.complex64}.get(guess.dtype.kind, guess.dtype))


def dtype_for_python_value(attr, value):
    natural = natural_array(value)
    number, allowed = DTYPE_NUMBERS[natural.dtype], attr.allowed_values.list.type
    if natural.size == 0 and attr.default_value.type:
        return attr.default_value.type
    if allowed and number not in allowed and (natural.size == 0 or natural.dtype == v.int32):
        return attr.default_value.type or allowed[0]
    return number


def settle_inputs(op_def, case):
    """Returns the inputs as a list of arrays per argument, and all the attributes."""
    definitions = {attr.name: attr for attr in op_def.attr}
    names = [arg.name for arg in op_def.input_arg]
    assert len(case.inputs) == len(names), f"{case.name} takes the inputs {names}"
    assert set(case.attrs) <= set(definitions), f"{case.name} has the attributes {[*definitions]}"
    groups = [
        (arg, list(given) if arg.number_attr or arg.type_list_attr else [given])
        for arg, given in zip(op_def.input_arg, case.inputs, strict=True)
    ]
    types = {k: dtype_number(x) for k, x in case.attrs.items() if definitions[k].type == "type"}
    members = [(arg.type_attr, item) for arg, items in groups if arg.type_attr for item in items]
    for name, item in sorted(members, key=lambda m: (not is_typed(m[1]), np.size(m[1]) == 0)):
        if name not in types and is_typed(item):
            types[name] = DTYPE_NUMBERS[natural_array(item).dtype]
        elif name not in types:
            types[name] = dtype_for_python_value(definitions[name], item)
    attrs = {name: DTYPES[number] for name, number in types.items() if number in DTYPES}
    settled = []
    for arg, items in groups:
        if arg.type_list_attr:
            listed = case.attrs.get(arg.type_list_attr) or [natural_array(x).dtype for x in items]
            dtypes = attrs[arg.type_list_attr] = [DTYPES[dtype_number(each)] for each in listed]
        else:
            dtypes = [DTYPES.get(arg.type or types.get(arg.type_attr))] * len(items)
        arrays = []
        for item, dtype in zip(items, dtypes, strict=True):
            assert dtype is not None and not arg.is_ref, f"{arg.name} needs the graph form"
            arrays.append(natural_array(item) if is_typed(item) else v.array(item, dtype))
            assert arrays[-1].dtype == dtype, f"{arg.name} must be {dtype}, not {arrays[-1].dtype}"
        if arg.number_attr:
            attrs[arg.number_attr] = len(items)
        settled.append(arrays)
    attrs |= case.attrs
    missing = [
        a.name for a in op_def.attr if a.name not in attrs and not a.HasField("default_value")
    ]
    assert not missing, f"{case.name} needs the attributes {missing}"
    return settled, attrs


def write_shape(message, dims):
    message.SetInParent()
    message.unknown_rank = dims is None
    for dim in () if dims is None else dims:
        message.dim.add(size=-1 if dim is None else int(dim))


def write_tensor(message, array):
    message.dtype = DTYPE_NUMBERS[array.dtype]
    write_shape(message.tensor_shape, array.shape)
    if array.dtype == v.string:
        message.string_val.extend(array.flat)
    else:
        message.tensor_content = array.tobytes()


def write_attr(message, kind, value):
    is_list = kind.startswith("list(")
    kind = kind.removeprefix("list(").removesuffix(")")
    if is_list:
        message.list.SetInParent()
    for item in value if is_list else [value]:
        if kind == "shape":
            write_shape(message.list.shape.add() if is_list else message.shape, item)
        elif kind == "tensor":
            write_tensor(
                message.list.tensor.add() if is_list else message.tensor, natural_array(item)
            )
        else:
            convert = {"type": dtype_number, "int": int, "float": float, "bool": bool}.get(kind)
            scalar = convert(item) if convert else v.strings(item).item()
            if is_list:
                getattr(message.list, LIST_FIELDS[kind]).append(scalar)
            else:
                setattr(message, LIST_FIELDS[kind], scalar)


def output_dtypes(op_def, node):
    def attr(name):
        default = next(each.default_value for each in op_def.attr if each.name == name)
        return node.attr[name] if name in node.attr else default  # noqa: SIM401

    for arg in op_def.output_arg:
        if arg.type_list_attr:
            yield from attr(arg.type_list_attr).list.type
        else:
            count = attr(arg.number_attr).i if arg.number_attr else 1
            yield from [arg.type or attr(arg.type_attr).type] * count


def variant(label, node, feeds, placeholder_shapes, is_run=True):
    """The inputs named in `placeholder_shapes` are fed, and the others are constants."""
    graph_def = graph_pb2.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
    for name, array in feeds.items():
        is_fed = name in placeholder_shapes
        source = graph_def.node.add(name=name, op="Placeholder" if is_fed else "Const")
        source.attr["dtype"].type = DTYPE_NUMBERS[array.dtype]
        if is_fed:
            write_shape(source.attr["shape"].shape, placeholder_shapes[name])
        else:
            write_tensor(source.attr["value"].tensor, array)
    graph_def.node.append(node)
    constants = [name for name in feeds if name not in placeholder_shapes]
    return Variant(label, graph_def.SerializeToString(deterministic=True), constants, is_run=is_run)


def variants(node, feeds):
    ways = [
        ("fed, ranks unknown", dict.fromkeys(feeds), True),
        ("fed, only ranks known", {name: [None] * x.ndim for name, x in feeds.items()}, False),
        ("fed, shapes known", {name: x.shape for name, x in feeds.items()}, False),
        ("constants", {}, True),
    ]
    # As in a model: one input is data, and the rest are weights, axes and sizes.
    if data := next((name for name, x in feeds.items() if x.ndim), None):
        batched = [None, *feeds[data].shape[1:]]
        ways.append((f"{data} fed with unknown batch, others constant", {data: batched}, True))
        ways.append((f"{data} fed with unknown rank, others constant", {data: None}, False))
    distinct = {}
    for label, shapes, is_run in ways:
        each = variant(label, node, feeds, shapes, is_run)
        distinct.setdefault(each.graph_def, each)
    return list(distinct.values())


def op_node(op_def, inputs, attrs):
    node = tf.compat.v1.NodeDef(name="op", op=op_def.name, input=inputs)
    for attr in op_def.attr:
        if attr.name in attrs:
            write_attr(node.attr[attr.name], attr.type, attrs[attr.name])
    return node


def question(case):
    """Returns an Answer without outcomes, the names of the outputs, and the settled inputs."""
    op_def = op_def_registry.get(case.name)
    assert op_def is not None, f"TensorFlow has no op named {case.name}"
    groups, attrs = settle_inputs(op_def, case)
    feeds = {f"in{i}": x for i, x in enumerate(x for group in groups for x in group)}
    node = op_node(op_def, feeds, attrs)
    dtypes = {f"op:{i}": dtype for i, dtype in enumerate(output_dtypes(op_def, node))}
    fetches = [name for name, dtype in dtypes.items() if dtype in DTYPES]
    runs = [Run(feeds, fetches, [] if fetches else ["op"]) for _ in range(case.repeat)]
    arguments = [
        group if arg.number_attr or arg.type_list_attr else group[0]
        for arg, group in zip(op_def.input_arg, groups, strict=True)
    ]
    return Answer(variants(node, feeds), runs, {case.name}), list(dtypes), arguments
