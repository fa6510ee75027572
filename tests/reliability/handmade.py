"""Models that no exporter would write, as text, and the command under a cap on memory and time."""

import os
import resource
import subprocess
from pathlib import Path

COMMAND = Path(__file__).parents[2] / "dist/bin/tenon"
MAX_BYTES, MAX_CPU_SECONDS = 1 << 30, 10
STRING, FLOAT = "type: DT_STRING", "type: DT_FLOAT"


def quoted(text):
    data = text if isinstance(text, bytes) else os.fsencode(text)
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def node(name, op, /, *inputs, field="node", **attrs):
    parts = [f"name: {quoted(name)} op: {quoted(op)}"]
    parts += [f"input: {quoted(each)}" for each in inputs]
    parts += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f"{field} {{ {' '.join(parts)} }}\n"


def const(name, dtype, values, dims=(), **options):
    shape = " ".join(f"dim {{ size: {size} }}" for size in dims)
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {shape} }} {values} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor, **options)


def text(name, value, dims=(), **options):
    return const(name, "DT_STRING", f"string_val: {quoted(value)}", dims, **options)


def function(name, nodes, result, dtype="DT_FLOAT"):
    """It takes `x`. Its nodes need `field="node_def"`."""
    arguments = f'input_arg {{ name: "x" type: {dtype} }} output_arg {{ name: "y" type: {dtype} }}'
    returned = f'ret {{ key: "y" value: "{result}" }}'
    return f'function {{ signature {{ name: "{name}" {arguments} }} {nodes} {returned} }}\n'


def signature(inputs, outputs, key="serving_default"):
    """Takes dicts from names to tensors."""
    ports = [
        f"{side} {{ key: {quoted(name)} value {{ name: {quoted(tensor)} }} }}"
        for side, tensors in (("inputs", inputs), ("outputs", outputs))
        for name, tensor in tensors.items()
    ]
    return f"signature_def {{ key: {quoted(key)} value {{ {' '.join(ports)} }} }}\n"


def init_op(name):
    return f'collection_def {{ key: "legacy_init_op" value {{ node_list {{ value: "{name}" }} }} }}'


def asset(tensor, filename):
    return f'asset_file_def {{ tensor_info {{ name: "{tensor}" }} filename: {quoted(filename)} }}'


def write_model(folder, nodes, rest=None, functions="", tag="serve"):
    """`rest` is the rest of the MetaGraph; by default a signature that gives the node "y"."""
    rest = signature({}, {"y": "y:0"}) if rest is None else rest
    graph = f"graph_def {{ {nodes} library {{ {functions} }} versions {{ producer: 1000 }} }}"
    folder.mkdir(parents=True, exist_ok=True)
    meta_graph = f"meta_info_def {{ tags: {quoted(tag)} }} {graph} {rest}"
    (folder / "saved_model.pbtxt").write_text(f"meta_graphs {{ {meta_graph} }}")
    return folder


def field(number, payload):
    """A message or a string in Protobuf's binary form."""
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def write_binary_model(folder, graph):
    folder.mkdir(parents=True, exist_ok=True)
    meta_graph = field(1, field(4, b"serve")) + field(2, graph)
    (folder / "saved_model.pb").write_bytes(field(2, meta_graph))
    return folder


def command(*arguments, **environment):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))

    return subprocess.run(
        [COMMAND, *arguments],
        env=os.environ | environment,
        preexec_fn=cap,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )


def output(*arguments, **environment):
    result = command(*arguments, **environment)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def refusal(*arguments, **environment):
    """Returns the message. Being killed, or running into the cap, is no refusal."""
    result = command(*arguments, **environment)
    assert result.returncode == 1, result.stderr[-1000:]
    assert "out of memory" not in result.stderr
    return result.stderr
