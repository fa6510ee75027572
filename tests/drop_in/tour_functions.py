"""Functions, loops and gradients."""

from recorder import FLOAT, INT32, Port, decode, encode, plain
from toolkit import Graph, buffer_of, message, name_of, ports, tensor, written


def function_def(c, function):
    return message(c, "FunctionDef", c.FunctionToFunctionDef, function)


def square_plus(c, name="square_plus"):
    """Returns x * x + y, and y."""
    g = Graph(c)
    x, y = g.placeholder("X", [-1]), g.placeholder("1st-y")
    total = g.op("Add", g.op("Square", x, name="square"), y, name="add", after=[y])
    function = g.function(name, [x, y], [total, y])
    c.DeleteGraph(g.handle)
    return function


def functions(c):
    function = square_plus(c)
    c.FunctionName(function)
    value = encode("AttrValue", "b: true")
    c.FunctionSetAttrValueProto(function, "_noinline", value, len(value))
    c.FunctionSetAttrValueProto(function, "_bad", b"\xff", 1)
    for name in ("_noinline", "absent"):
        c.note(message(c, "AttrValue", c.FunctionGetAttrValueProto, function, name))
    data = written(c, c.FunctionToFunctionDef, function)
    c.note(decode("FunctionDef", data))
    copy = c.FunctionImportFunctionDef(data, len(data))
    c.FunctionImportFunctionDef(b"\xff", 1)

    g, gradient = Graph(c), square_plus(c, "gradient")
    for pair in [(function, None), (copy, gradient), (copy, gradient), (copy, square_plus(c, "g"))]:
        c.GraphCopyFunction(g.handle, *pair)
    c.GraphCopyFunction(g.handle, square_plus(c), None)
    c.GraphCopyFunction(g.handle, square_plus(c, "Add"), None)
    c.GraphCopyFunction(g.handle, None, None)
    c.DeleteFunction(function), c.DeleteFunction(copy)
    c.note(message(c, "OpDef", c.GraphGetOpDef, g.handle, "square_plus"))

    x, y = g.const([1, 2, 3], name="x"), g.const(10.0, name="y")
    direct = g.op("square_plus", x, y, name="direct")
    g.note_shape(direct), c.OperationOutputListLength(direct.oper, "add")
    g.op("square_plus", x), g.op("square_plus", x, g.int(1))
    attrs = {"f": ("FuncName", "square_plus", 11), "Tout": ("TypeList", [FLOAT, FLOAT], 2)}
    indirect = g.op("PartitionedCall", [direct, y], name="indirect", **attrs)
    g.run([direct, Port(direct.oper, 1), indirect])

    again = Graph(c)
    source = buffer_of(c, g.serialized())
    c.GraphImportGraphDef(again.handle, source, c.NewImportGraphDefOptions())
    again.run([again.find("indirect")])
    c.note(again.definition()["library"]["gradient"])
    listed = [None] * 4
    count = c.GraphGetFunctions(again.handle, listed, 4, record=False)
    names = {plain(c.quietly(lambda: c.FunctionName(each))) for each in listed[:count]}
    c.note(
        names >= {"square_plus", "gradient"},
        count == c.GraphNumFunctions(again.handle, record=False),
    )
    c.GraphGetFunctions(again.handle, listed, 1)


def function_shapes(c):
    g = Graph(c)
    x, axis = g.placeholder("x"), g.int(0, "axis")
    parts = g.op("Split", axis, x, name="parts", num_split=("Int", 2))
    second = Port(parts.oper, 1)
    total = g.op("AddN", [parts, second], name="total")
    waits = g.op("Neg", x, name="waits", after=[axis])
    reference = g.op("VariableV2", dtype=("Type", FLOAT), shape=("Shape", [], 0))
    for inputs, outputs, opers, names in [
        ([], [], [], None),
        ([x], [x, x], [], None),
        ([x], [total, second], [axis, parts, total], ["sum", "x"]),
        ([parts, second], [total], [total], None),
        ([x, axis], [waits], [waits], None),
        ([parts, second], [total], None, None),
        ([x, x], [x], [], None),
        ([x], [total], [total], None),
        ([x], [total], [], None),
        ([x], [waits], [waits], None),
        ([x], [x, x], [], ["same", "same"]),
        ([Port(x.oper, 1)], [], [], None),
        ([x], [Port(x.oper, 1)], [], None),
        ([reference], [], [], None),
        ([], [reference], [reference], None),
    ]:
        if function := g.function("f", inputs, outputs, opers, names):
            c.note(function_def(c, function))

    arguments = [1, 1, [waits.oper], 2, [x, axis], 1, [waits], None, None, "Negates."]
    first, second = (c.GraphToFunction(g.handle, "f", *arguments) for _ in range(2))
    names = [plain(c.quietly(lambda: c.FunctionName(each))) for each in (first, second)]
    c.note(names[0] == names[1], names[0][:2], len(names[0]))
    c.note(function_def(c, first)["signature"]["description"])


def stateful_functions(c):
    g = Graph(c)
    handle, step = g.placeholder("handle", [], dtype=20), g.placeholder("step")
    update = g.op("AssignAddVariableOp", handle, step, name="update")
    arguments = [g.handle, "bump", 0, -1, None, 2, [handle, step], 0, None, None, 1]
    bump = c.GraphToFunctionWithControlOutputs(*arguments, [update.oper], ["done"], None, None)
    c.note(function_def(c, bump))

    host = Graph(c)
    c.GraphCopyFunction(host.handle, bump, None)
    variable, two = host.variable("v", []), host.const(2.0)
    start = host.op("AssignVariableOp", variable, two)
    call = host.op("bump", variable, two, after=[start])
    host.run([host.read(variable, after=[call])])


def function_attributes(c):
    g = Graph(c)
    x = g.placeholder("x")
    leaky = g.op("LeakyRelu", x, name="leaky", alpha=("Placeholder", "slope"))
    function = g.function("leak", [x], [leaky])
    c.note(function_def(c, function))
    host = Graph(c)
    c.GraphCopyFunction(host.handle, function, None)
    value = host.const([-4, 4])
    host.run([host.op("leak", value, slope=("Float", slope)) for slope in (0.5, 0.25)])
    host.op("leak", value)


def functional_loop(c):
    def counter_function(name, count, outputs):
        g = Graph(c)
        inputs = [g.placeholder(f"v{i}", dtype=INT32) for i in range(count)]
        return g.function(name, inputs, outputs(g, *inputs))

    host = Graph(c)
    for function in (
        counter_function("c1", 1, lambda g, i: [g.op("Less", i, g.int(5))]),
        counter_function("b1", 1, lambda g, i: [g.op("Add", i, g.int(1))]),
        counter_function("c2", 2, lambda g, i, n: [g.op("Less", i, g.int(5))]),
        counter_function("b2", 2, lambda g, i, n: [g.op("Add", i, g.int(1)), g.op("Add", n, n)]),
    ):
        c.GraphCopyFunction(host.handle, function, None)
    zero, one = host.int(0, "zero"), host.int(1, "one")
    loop = host.op(
        "While", [zero], name="loop", cond=("FuncName", "c1", 2), body=("FuncName", "b1", 2)
    )
    for name, text in [
        ("cond", 'func { name: "c2" }'),
        ("body", 'func { name: "b2" }'),
        ("T", "list { type: [DT_INT32, DT_INT32] }"),
        ("output_shapes", "list { shape { } shape { } }"),
    ]:
        c.SetAttr(host.handle, loop.oper, name, buffer_of(c, encode("AttrValue", text)))
    c.AddWhileInputHack(host.handle, one, loop.oper)
    c.note(message(c, "NodeDef", c.OperationToNodeDef, loop.oper)["attr"])
    again = Graph(c)
    c.GraphImportGraphDef(
        again.handle, buffer_of(c, host.serialized()), c.NewImportGraphDefOptions()
    )
    again.run([Port(again.find("loop").oper, 1)])


def while_loop(g, inputs, condition, body, name=b"loop"):
    c, results = g.c, ports(len(inputs))
    params = c.NewWhile(g.handle, list(inputs), len(inputs))
    if predicate := condition(Graph(c, params.cond_graph), *params.cond_inputs[: len(inputs)]):
        params.cond_output = predicate
    for i, each in enumerate(body(Graph(c, params.body_graph), *params.body_inputs[: len(inputs)])):
        params.body_outputs[i] = each
    params.name = name
    c.FinishWhile(params, results)
    return results


def while_loops(c):
    g = Graph(c)
    limit, zero, one = g.placeholder("limit", [], INT32), g.int(0, "zero"), g.const(1.0)

    def below(g, i, limit, *others):
        return g.op("Less", i, limit)

    def double(g, i, limit, x):
        return [g.op("Add", i, g.int(1)), limit, g.op("Mul", x, g.const(2.0))]

    def nested(g, i, limit, x):
        inner = while_loop(g, [g.op("Sub", i, i), limit, x], below, double, b"inner")
        return [g.op("Add", i, g.int(1)), limit, inner[2]]

    first = while_loop(g, [zero, limit, one], below, double)
    second = while_loop(g, [zero, limit, first[2]], below, nested, b"outer")
    c.note([name_of(c, each) for each in first + second])
    g.note_shape(first[2])
    for count in (0, 3):
        g.run([first[0], first[2], second[2]], [(limit, tensor(c, count, INT32))])

    inputs = [zero, limit, one]
    while_loop(g, inputs, lambda *_: None, double, b"a")
    while_loop(g, inputs, below, lambda g, i, *_: [i], b"b")
    while_loop(g, inputs, below, double, None)
    while_loop(g, inputs, lambda g, i, *_: i, double, b"c")
    while_loop(g, inputs, below, lambda g, i, n, x: [i, n, one], b"d")
    c.NewWhile(g.handle, [], 0)
    c.AbortWhile(c.NewWhile(g.handle, [zero], 1))


def gradients(c):
    g = Graph(c)
    x, w = g.const([1, 2, 3, 4], shape=[2, 2], name="x"), g.const([3, 0, 1, 2], shape=[2, 2])
    y = g.op("Square", g.op("MatMul", x, w))
    for seeds in (None, [x]):
        results = ports(2)
        c.AddGradients(g.handle, [y], 1, [x, w], 2, seeds, results)
        c.note(name_of(c, results[0]).split("/")[0])
        g.run(results)
    for _ in range(2):
        results = ports(1)
        c.AddGradientsWithPrefix(g.handle, "slope", [y], 1, [x], 1, None, results)
        c.note(c.code or name_of(c, results[0]).split("/")[0])


SCENARIOS = [
    functions, function_shapes, stateful_functions, function_attributes, functional_loop,
    while_loops, gradients,
]  # fmt: skip
