"""Short ways to make and read tensors, operations and messages through a Recorder."""

import ctypes
import functools
import math
import struct

from recorder import FLOAT, FORMATS, INT32, STRING, STRING_BYTES, Buffer, Port, decode, plain


def quiet(function):
    @functools.wraps(function)
    def wrapper(c, *arguments, **keywords):
        return c.quietly(lambda: function(c, *arguments, **keywords))

    return wrapper


def ports(count):
    return [Port() for _ in range(count)]


@quiet
def tensor(c, values, dtype=FLOAT, shape=None):
    """A list is a vector unless `shape` is given, and anything else is a scalar."""
    is_list = isinstance(values, list)
    values = values if is_list else [values]
    shape = list(shape if shape is not None else [len(values)] * is_list)
    width = STRING_BYTES if dtype == STRING else c.DataTypeSize(dtype)
    made = c.AllocateTensor(dtype, shape, len(shape), width * len(values))
    data = c.TensorData(made)
    for i, value in enumerate(values):
        if dtype == STRING:
            c.StringInit(data + i * width)
            c.StringCopy(data + i * width, value, len(value))
        else:
            ctypes.memmove(data + i * width, struct.pack(FORMATS[dtype], value), width)
    return made


@quiet
def contents(c, made):
    if made is None:
        return None
    dtype, data = c.TensorType(made), c.TensorData(made)
    shape = [c.Dim(made, i) for i in range(c.NumDims(made))]
    count = math.prod(shape)
    if dtype == STRING:
        values = [text_at(c, data + i * STRING_BYTES) for i in range(count)]
    else:
        layout = struct.Struct(f"{count}{FORMATS[dtype]}")
        values = [round(x, 5) for x in layout.unpack(ctypes.string_at(data, layout.size))]
    return [dtype, shape, values]


@quiet
def text_at(c, cell):
    return plain(
        ctypes.string_at(c.StringGetDataPointer(cell, record=False), c.StringGetSize(cell))
    )


@quiet
def take_bytes(c, buffer):
    view = Buffer.from_address(buffer)
    data = ctypes.string_at(view.data, view.length)
    c.DeleteBuffer(buffer)
    return data


def written(c, function, *arguments):
    """The bytes that `function` writes to the buffer that is its last argument."""
    buffer = c.quietly(c.NewBuffer)
    function(*arguments, buffer)
    return take_bytes(c, buffer)


def message(c, kind, function, *arguments):
    return decode(kind, written(c, function, *arguments))


@quiet
def buffer_of(c, data):
    return c.NewBufferFromString(data, len(data))


@quiet
def name_of(c, port):
    """Takes an operation, an output or an input."""
    if isinstance(port, Port):
        return port.oper and f"{name_of(c, port.oper)}:{port.index}"
    return port and plain(c.OperationName(port))


class Graph:
    def __init__(self, c, handle=None):
        self.c, self.handle, self.count = c, handle or c.quietly(c.NewGraph), 0

    def start(self, op, *inputs, name=None):
        """A list among `inputs` is one argument."""
        c, self.count = self.c, self.count + 1
        description = c.NewOperation(self.handle, op, name or f"{op}_{self.count}")
        for each in inputs:
            if isinstance(each, list):
                c.AddInputList(description, list(each), len(each))
            else:
                c.AddInput(description, each)
        return description

    def finish(self, description):
        return Port(self.c.FinishOperation(description), 0)

    def op(self, op, *inputs, name=None, after=(), **attrs):
        """An attribute is a tuple of the setter's name, after "SetAttr", and its arguments."""

        def build():
            description = self.start(op, *inputs, name=name)
            for each in after:
                self.c.AddControlInput(description, each.oper)
            for key, (setter, *values) in attrs.items():
                getattr(self.c, f"SetAttr{setter}")(description, key, *values)
            return self.finish(description)

        return self.c.quietly(build)

    def const(self, values, dtype=FLOAT, shape=None, name=None):
        value = tensor(self.c, values, dtype, shape)
        return self.op("Const", name=name, dtype=("Type", dtype), value=("Tensor", value))

    def int(self, values, name=None):
        return self.const(values, INT32, name=name)

    def placeholder(self, name, shape=None, dtype=FLOAT):
        attrs = {} if shape is None else {"shape": ("Shape", shape, len(shape))}
        return self.op("Placeholder", name=name, dtype=("Type", dtype), **attrs)

    def variable(self, name, shape):
        attrs = {"shape": ("Shape", shape, len(shape)), "shared_name": ("String", name, len(name))}
        return self.op("VarHandleOp", name=name, dtype=("Type", FLOAT), **attrs)

    def read(self, variable, **keywords):
        return self.op("ReadVariableOp", variable, dtype=("Type", FLOAT), **keywords)

    def find(self, name):
        return Port(self.c.GraphOperationByName(self.handle, name), 0)

    def note_shape(self, port):
        rank = self.c.GraphGetTensorNumDims(self.handle, port)
        dims = [0] * max(rank, 0)
        self.c.GraphGetTensorShape(self.handle, port, dims, rank)
        self.c.note(dims)

    def serialized(self):
        return written(self.c, self.c.GraphToGraphDef, self.handle)

    def definition(self):
        """The GraphDef, with its nodes and functions by name."""
        graph = decode("GraphDef", self.serialized())
        graph["node"] = {node["name"]: node for node in graph.get("node", [])}
        library = graph.setdefault("library", {})
        library["function"] = {f["signature"]["name"]: f for f in library.get("function", [])}
        return graph

    def session(self):
        return self.c.NewSession(self.handle, self.c.quietly(self.c.NewSessionOptions))

    def run(self, fetches, feeds=(), targets=(), session=None, options=None):
        """Notes the results. `feeds` are pairs of an output and a tensor."""
        c, results = self.c, [None] * len(fetches)
        used = session or self.session()
        c.SessionRun(
            used, options, [port for port, _ in feeds], [value for _, value in feeds], len(feeds),
            list(fetches), results, len(fetches), [each.oper for each in targets], len(targets),
            None,
        )  # fmt: skip
        c.note([contents(c, each) for each in results])
        if session is None:
            c.DeleteSession(used)

    def function(self, name, inputs, outputs, opers=None, names=None):
        listed = None if opers is None else [each.oper for each in opers]
        return self.c.GraphToFunction(
            self.handle, name, 0, -1 if opers is None else len(opers), listed, len(inputs),
            list(inputs), len(outputs), list(outputs), names, None, None,
        )  # fmt: skip
