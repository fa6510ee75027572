"""Building, inspecting, changing, importing and exporting graphs."""

import ctypes

from recorder import BOOL, FLOAT, INT32, STRING, Pointer, Port, decode, encode, plain
from toolkit import (
    Graph,
    buffer_of,
    contents,
    message,
    name_of,
    ports,
    take_bytes,
    tensor,
    written,
)  # fmt: skip


def building(c):
    g = Graph(c)
    x, two = g.placeholder("x", [-1, 4]), g.const(2.0, name="two")
    description = g.start("Mul", x, two, name="product")
    c.SetDevice(description, "/cpu:0")
    c.AddControlInput(description, two.oper)
    c.ColocateWith(description, x.oper)
    c.ColocateWith(description, two.oper)
    product = g.finish(description)
    halves = g.op("Split", g.int(1, "axis"), product, name="halves", num_split=("Int", 2))
    total = g.op("AddN", [halves, Port(halves.oper, 1), halves], name="total")
    locked = c.NewOperationLocked(g.handle, "NoOp", "done")
    c.AddControlInput(locked, total.oper)
    c.FinishOperationLocked(locked)

    position, opers = [0], []
    while oper := c.GraphNextOperation(g.handle, position):
        opers.append(oper)
    for oper in opers:
        c.OperationName(oper), c.OperationOpType(oper), c.OperationDevice(oper)
        inputs = ports(c.OperationNumInputs(oper))
        c.OperationAllInputs(oper, inputs, len(inputs))
        for i, source in enumerate(inputs):
            c.OperationInputType(Port(oper, i))
            c.note(name_of(c, source), name_of(c, c.OperationInput(Port(oper, i))))
        for i in range(c.OperationNumOutputs(oper)):
            output = Port(oper, i)
            c.OperationOutputType(output), g.note_shape(output)
            consumers = ports(c.OperationOutputNumConsumers(output))
            c.OperationOutputConsumers(output, consumers, len(consumers))
            c.note(sorted(name_of(c, each) for each in consumers))
        before = [None] * c.OperationNumControlInputs(oper)
        after = [None] * c.OperationNumControlOutputs(oper)
        c.OperationGetControlInputs(oper, before, len(before))
        c.OperationGetControlOutputs(oper, after, len(after))
        c.note([name_of(c, each) for each in before + after])
        c.note(message(c, "NodeDef", c.OperationToNodeDef, oper))
    c.OperationInputListLength(total.oper, "inputs"), c.OperationInputListLength(total.oper, "no")
    c.OperationOutputListLength(halves.oper, "output")
    g.find("absent")
    c.note(g.definition(), message(c, "VersionDef", c.GraphVersions, g.handle))
    g.run([total], [(x, tensor(c, [1, 2, 3, 4], shape=[1, 4]))])
    length = [0]
    text = c.GraphDebugString(g.handle, length, record=False)
    c.note(b"halves" in ctypes.string_at(text, length[0]))
    c.DeleteGraph(g.handle)


def refused_operations(c):
    g, other = Graph(c), Graph(c)
    x, y, n = g.placeholder("x", [2, 3]), g.placeholder("y", [4, 5]), g.int(1, "n")
    text, before = g.const(b"a", STRING), g.serialized()
    for op, inputs, attrs in [
        ("Absent", [], {}),
        ("Placeholder", [], {}),
        ("Placeholder", [], {"dtype": ("Int", 1)}),
        ("Add", [x], {}),
        ("Neg", [x, x], {}),
        ("Add", [x, n], {}),
        ("Add", [x, y], {}),
        ("MatMul", [x, y], {}),
        ("Neg", [text], {}),
        ("Neg", [x], {"T": ("Type", INT32)}),
        ("Neg", [[x]], {}),
        ("AddN", [x], {}),
        ("AddN", [[]], {"T": ("Type", FLOAT)}),
        ("AddN", [[x, n]], {}),
        ("AddN", [[x, x]], {"N": ("Int", 3)}),
        ("Assign", [x, x], {}),
        ("Neg", [Port(x.oper, 1)], {}),
        ("Split", [n, x], {"num_split": ("Int", 2)}),
        ("BiasAdd", [x, x], {"data_format": ("String", "WHAT", 4)}),
    ]:
        c.note(op)
        g.op(op, *inputs, **attrs)
    g.op("NoOp", name="x")
    twice = g.start("Placeholder")
    c.SetAttrType(twice, "dtype", FLOAT), c.SetAttrType(twice, "dtype", INT32)
    g.finish(twice)
    c.note(decode("GraphDef", before) == decode("GraphDef", g.serialized()))
    for name in ("a b", "a:0", "_a", "a/"):
        c.note(name, bool(other.op("NoOp", name=name).oper))


def attributes(c):
    g = Graph(c)
    shape = encode("TensorShapeProto", "dim { size: 2 } dim { size: -1 }")
    value = encode("AttrValue", "list { i: [4, 5] }")
    dims = (ctypes.c_int64 * 3)(1, 2, 3)
    attrs = {
        "_string": ("String", b"a\0b", 3),
        "_strings": ("StringList", [b"one", b"three"], [3, 5], 2),
        "_int": ("Int", -(2**40)),
        "_ints": ("IntList", [1, 2, 3], 3),
        "_float": ("Float", 0.5),
        "_floats": ("FloatList", [0.25, 4], 2),
        "_bool": ("Bool", 1),
        "_bools": ("BoolList", [1, 0], 2),
        "_type": ("Type", BOOL),
        "_types": ("TypeList", [FLOAT, STRING], 2),
        "_shape": ("Shape", [3, -1], 2),
        "_unranked": ("Shape", None, -1),
        "_shapes": ("ShapeList", [ctypes.addressof(dims), None, None], [3, 0, -1], 3),
        "_shape_proto": ("TensorShapeProto", shape, len(shape)),
        "_shape_protos": ("TensorShapeProtoList", [shape, b""], [len(shape), 0], 2),
        "_tensor": ("Tensor", tensor(c, [1, 2], INT32)),
        "_tensors": ("TensorList", [tensor(c, 1.5), tensor(c, b"text", STRING)], 2),
        "_function": ("FuncName", "f", 1),
        "_placeholder": ("Placeholder", "p"),
        "_proto": ("ValueProto", value, len(value)),
    }
    oper = g.op("NoOp", **attrs).oper
    names = []
    for i in range(c.OperationGetNumAttrs(oper)):
        name = ctypes.create_string_buffer(c.quietly(lambda: c.OperationGetAttrNameLength(oper, i)))
        c.OperationGetAttrName(oper, i, name)
        names.append(plain(name.raw))
    c.OperationGetAttrNameLength(oper, len(names))
    c.OperationGetAttrName(oper, len(names), name)
    for name in [*sorted(names), "absent"]:
        meta = c.OperationGetAttrMetadata(oper, name)
        c.note(name, c.code or [meta.is_list, meta.list_size, meta.type, meta.total_size])
        c.note(message(c, "AttrValue", c.OperationGetAttrValueProto, oper, name))

    for kind in ("Int", "Float", "Bool", "Type"):
        one, many = [0], [0] * 4
        for name in (f"_{kind.lower()}", "_function", "absent"):
            getattr(c, f"OperationGetAttr{kind}")(oper, name, one)
            getattr(c, f"OperationGetAttr{kind}List")(oper, name + "s", many, 2)
            getattr(c, f"OperationGetAttr{kind}List")(oper, name, many, 2)
            c.note(list(one), list(many))
    storage, starts, lengths = ctypes.create_string_buffer(8), [None, None], [0, 0]
    c.OperationGetAttrString(oper, "_string", storage, 2), c.note(plain(storage.raw))
    c.OperationGetAttrString(oper, "_int", storage, 8)
    c.OperationGetAttrStringList(oper, "_strings", starts, lengths, 2, storage, 8)
    c.note([plain(ctypes.string_at(*each)) for each in zip(starts, lengths)])
    c.OperationGetAttrStringList(oper, "_strings", starts, lengths, 2, storage, 7)
    for name in ("_shape", "_unranked", "_int"):
        read = [9, 9]
        c.OperationGetAttrShape(oper, name, read, 2), c.note(read)
    ranks, read = [0, 0], [0] * 3
    c.OperationGetAttrShapeList(oper, "_shapes", starts, ranks, 2, read, 3), c.note(ranks, read)
    c.OperationGetAttrShapeList(oper, "_shapes", starts, [0, 0], 2, [0] * 2, 2)
    c.note(message(c, "TensorShapeProto", c.OperationGetAttrTensorShapeProto, oper, "_shape_proto"))
    made = [None, None]
    c.OperationGetAttrTensorShapeProtoList(oper, "_shape_protos", made, 2)
    c.note([decode("TensorShapeProto", take_bytes(c, each)) for each in made])
    c.OperationGetAttrTensor(oper, "_tensor", made), c.note(contents(c, made[0]))
    c.OperationGetAttrTensorList(oper, "_tensors", made, 2), c.note([contents(c, x) for x in made])

    c.OperationGetAttrString(oper, "absent", storage, 8)
    c.OperationGetAttrStringList(oper, "absent", starts, lengths, 2, storage, 8)
    c.OperationGetAttrShape(oper, "absent", read, 2)
    c.OperationGetAttrShapeList(oper, "absent", starts, ranks, 2, read, 3)
    written(c, c.OperationGetAttrTensorShapeProto, oper, "absent")
    c.OperationGetAttrTensorShapeProtoList(oper, "absent", made, 2)
    (
        c.OperationGetAttrTensor(oper, "absent", made),
        c.OperationGetAttrTensorList(oper, "absent", made, 2),
    )

    squeezed = g.op("Squeeze", g.placeholder("x"), squeeze_dims=("IntList", [], 0))
    meta = c.OperationGetAttrMetadata(squeezed.oper, "squeeze_dims")
    c.note(meta.is_list, meta.list_size, meta.type, meta.total_size)
    description = g.start("NoOp")
    c.SetAttrValueProto(description, "_bad", b"\xff", 1)
    c.SetAttrTensorShapeProto(description, "_bad", b"\xff", 1)
    c.SetAttrValueProto(description, "_class", encode("AttrValue", "i: 1"), 2)
    g.finish(description)


def static_facts(c):
    g = Graph(c)
    x = g.placeholder("x")
    early = g.op("Neg", x)
    for dims, rank in [(None, -1), ([-1, 3], 2), ([2, -1], 2), ([5, 3], 2), ([2], 1)]:
        c.GraphSetTensorShape(g.handle, x, dims, rank)
        g.note_shape(x)
    g.note_shape(early), g.note_shape(g.op("Neg", x))
    c.GraphGetTensorShape(g.handle, x, [0] * 3, 3)
    c.SetRequireShapeInferenceFns(g.handle, False)

    batch = g.placeholder("batch", [-1, 6])
    rows = g.op("Unpack", g.op("Shape", batch), num=("Int", 2))
    g.note_shape(g.op("Reshape", batch, g.op("Pack", [rows, g.int(2), g.int(3)])))
    filled = g.op("Fill", g.int([300, 300]), g.const(1.0))
    large_sum = g.op("Sum", filled, g.int([0, 1]))
    random = g.op("RandomUniform", g.int([2]), dtype=("Type", FLOAT))
    for output in (
        g.op("Add", g.int(1), g.int(2)),
        g.op("Shape", x),
        large_sum,
        early,
        random,
        rows,
    ):
        value = [None]
        c.TryEvaluateConstant(g.handle, output, value), c.note(contents(c, value[0]))

    variable, handle = g.variable("v", [2, 5]), g.placeholder("handle", dtype=20)
    c.GetHandleShapeAndType(g.handle, handle, record=False)
    data = take_bytes(c, c.GetHandleShapeAndType(g.handle, variable))
    c.note(decode("HandleData", data))
    c.SetHandleShapeAndType(g.handle, handle, data, len(data))
    g.note_shape(g.read(g.op("Identity", handle)))
    c.SetHandleShapeAndType(g.handle, handle, b"\xff", 1)


def changes(c):
    g = Graph(c)
    a, b, wide = g.const([1, 2], name="a"), g.const([5, 7], name="b"), g.const([1, 2, 3])
    total, done = g.op("Add", a, a, name="total"), g.op("NoOp", name="done")
    leaky = g.op("LeakyRelu", g.op("Neg", total), name="leaky")
    c.UpdateEdge(g.handle, b, Port(total.oper, 1))
    c.UpdateEdge(g.handle, wide, Port(total.oper, 1))
    c.OperationOutputNumConsumers(a), c.OperationOutputNumConsumers(b)
    c.AddOperationControlInput(g.handle, total.oper, done.oper)
    c.AddOperationControlInput(g.handle, leaky.oper, done.oper)
    c.RemoveAllControlInputs(g.handle, leaky.oper)
    c.SetRequestedDevice(g.handle, total.oper, "/cpu:0")
    for name in ("alpha", "_kept", "_dropped"):
        c.SetAttr(g.handle, leaky.oper, name, buffer_of(c, encode("AttrValue", "f: 0.5")))
    c.SetAttr(g.handle, leaky.oper, "alpha", buffer_of(c, b"\xff"))
    c.ClearAttr(g.handle, leaky.oper, "_dropped")
    c.SetFullType(g.handle, done.oper, buffer_of(c, b"\x08\x03"))
    c.note(b"\x3a\x02\x08\x03" in written(c, c.OperationToNodeDef, done.oper))
    c.AddWhileInputHack(g.handle, a, total.oper)
    c.note(g.definition())
    g.run([leaky])


SOURCE = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "wait" op: "NoOp" }
node { name: "neg" op: "Neg" input: "x" input: "^wait" attr { key: "T" value { type: DT_FLOAT } }
       attr { key: "_class" value { list { s: "loc:@wait" } } } }
versions { producer: 1000 }
"""


def import_text(g, text, options=None):
    c = g.c
    source = buffer_of(c, encode("GraphDef", text))
    c.GraphImportGraphDef(g.handle, source, options or c.NewImportGraphDefOptions())


def imports(c):
    g = Graph(c)
    three, first = g.const(3.0, name="three"), g.op("NoOp", name="first")
    source = buffer_of(c, encode("GraphDef", SOURCE))
    import_text(g, SOURCE), import_text(g, SOURCE)

    options = c.NewImportGraphDefOptions()
    c.ImportGraphDefOptionsSetUniquifyNames(options, 1)
    c.ImportGraphDefOptionsSetDefaultDevice(options, "/cpu:0")
    c.ImportGraphDefOptionsAddReturnOutput(options, "neg", 0)
    returned = ports(1)
    c.GraphImportGraphDefWithReturnOutputs(g.handle, source, options, returned, 1)
    c.note(name_of(c, returned[0]))
    c.GraphImportGraphDefWithReturnOutputs(g.handle, source, options, ports(2), 2)
    c.DeleteImportGraphDefOptions(options)

    options = c.NewImportGraphDefOptions()
    c.ImportGraphDefOptionsSetPrefix(options, "scope")
    c.ImportGraphDefOptionsSetUniquifyPrefix(options, 1)
    c.ImportGraphDefOptionsAddInputMapping(options, "x", 0, three)
    c.ImportGraphDefOptionsAddInputMapping(options, "absent", 2, three)
    c.ImportGraphDefOptionsRemapControlDependency(options, "wait", three.oper)
    c.ImportGraphDefOptionsAddControlDependency(options, first.oper)
    c.ImportGraphDefOptionsAddReturnOutput(options, "neg", 0)
    c.ImportGraphDefOptionsAddReturnOutput(options, "x", 0)
    c.ImportGraphDefOptionsAddReturnOperation(options, "wait")
    c.ImportGraphDefOptionsNumReturnOutputs(options)
    c.ImportGraphDefOptionsNumReturnOperations(options)
    for _ in range(2):
        results = c.GraphImportGraphDefWithResults(g.handle, source, options)
        count, array, indices = [0], [None], [None]
        c.ImportGraphDefResultsReturnOutputs(results, count, array)
        outputs = list((Port * count[0]).from_address(array[0]))
        c.note([name_of(c, each) for each in outputs])
        g.run(outputs)
        c.ImportGraphDefResultsReturnOperations(results, count, array)
        c.note([name_of(c, each) for each in (Pointer * count[0]).from_address(array[0])])
        c.ImportGraphDefResultsMissingUnusedInputMappings(results, count, array, indices)
        c.note([plain(each) for each in (ctypes.c_char_p * count[0]).from_address(array[0])])
        c.note(list((ctypes.c_int * count[0]).from_address(indices[0])))
        c.DeleteImportGraphDefResults(results)
    definition = g.definition()
    for node in definition["node"].values():
        node.get("input", []).sort()
    c.note(definition)


def refused_imports(c):
    g = Graph(c)
    g.const(1.0, name="old")
    before = g.definition()
    typed = 'attr { key: "T" value { type: DT_FLOAT } }'

    def source(name, size):
        return f"""node {{ name: "{name}" op: "Placeholder"
            attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
            attr {{ key: "shape" value {{ shape {{ dim {{ size: {size} }} }} }} }} }}"""

    sum_of_both = f'node {{ name: "c" op: "Add" input: ["a", "b"] {typed} }}'
    lonely = 'node { name: "a" op: "NoOp" attr { key: "_class" value { list { s: "loc:@b" } } } }'
    for text in (
        'node { name: "a" op: "NoOp" } node { name: "a" op: "NoOp" }',
        'node { name: "a" op: "NoOp" } node { name: "old" op: "NoOp" }',
        'node { name: "a b" op: "NoOp" }',
        'node { name: "a" op: "NoOp" input: "^a" }',
        'node { name: "a" op: "Placeholder" }',
        'node { name: "a" op: "NoOp" } versions { producer: 9000 min_consumer: 9000 }',
        f'node {{ name: "a" op: "Neg" input: "old" {typed} }}',
        f'{source("a", 2)} node {{ name: "b" op: "Neg" input: "a:1" {typed} }}',
        source("a", 2) + source("b", 3) + sum_of_both,
        lonely,
    ):
        c.note(text)
        import_text(g, text)
    options = c.NewImportGraphDefOptions()
    c.GraphImportGraphDef(g.handle, buffer_of(c, b"\xff"), options)
    c.ImportGraphDefOptionsAddReturnOutput(options, "absent", 0)
    import_text(g, SOURCE, options)
    c.note(g.definition()["node"] == before["node"])
    options = c.NewImportGraphDefOptions()
    c.ImportGraphDefOptionsSetValidateColocationConstraints(options, 0)
    import_text(g, lonely, options)


API_DEFS = """
op {
  graph_op_name: "Scale"
  visibility: HIDDEN
  endpoint { name: "math.Scale" }
  in_arg { name: "x" rename_to: "values" description: "What `by` scales." }
  attr { name: "by" rename_to: "factor" default_value { f: 3 } }
  arg_order: ["y", "x"]
  description_prefix: <<END
First "line" about `x`.
Second \\ line.
END
}
op { graph_op_name: "Absent" }
"""


def definitions(c):
    g = Graph(c)
    listed = decode("OpList", take_bytes(c, c.GetAllOpList()))["op"]
    c.note({op["name"]: op for op in listed if op["name"] in ("Fill", "VarHandleOp")})
    c.note(message(c, "OpDef", c.GraphGetOpDef, g.handle, "Placeholder"))
    written(c, c.GraphGetOpDef, g.handle, "Absent")
    everything = decode("KernelList", take_bytes(c, c.GetAllRegisteredKernels()))["kernel"]
    c.note({"op": "MatMul", "device_type": "CPU"} in everything)
    for op in ("Neg", "Absent"):
        kernels = decode("KernelList", take_bytes(c, c.GetRegisteredKernelsForOp(op)))
        c.note({"op": op, "device_type": "CPU"} in kernels.get("kernel", []))

    op = """op { name: "Scale" input_arg { name: "x" } input_arg { name: "y" description: "Other." }
        output_arg { name: "z" } attr { name: "by" type: "float" default_value { f: 2 } }
        summary: "Scales `x`." description: "By `by`." } op { name: "Plain" }"""
    api = c.NewApiDefMap(buffer_of(c, encode("OpList", op)))
    for text in (
        API_DEFS,
        "op {",
        'op { graph_op_name: "Scale" in_arg { name: "absent" } }',
        'op { graph_op_name: "Scale" arg_order: "x" }',
    ):
        c.ApiDefMapPut(api, text, len(text))
    for name in ("Scale", "Plain"):
        c.note(decode("ApiDef", take_bytes(c, c.ApiDefMapGet(api, name, len(name)))))
    c.ApiDefMapGet(api, "Absent", 6)
    c.ApiDefMapPut(api, API_DEFS, len(API_DEFS))
    c.DeleteApiDefMap(api)
    c.NewApiDefMap(buffer_of(c, b"\xff"))


SCENARIOS = [
    building, refused_operations, attributes, static_facts, changes, imports, refused_imports,
    definitions,
]  # fmt: skip
