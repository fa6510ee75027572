"""Carries a graph and a function from one library to another, and prints what they compute.

usage: python exchange.py LIBRARY write|read FOLDER
"""

import json
import os
import sys
from pathlib import Path

from recorder import BOOL, DOUBLE, FLOAT, INT32, INT64, RESOURCE, STRING, Recorder
from toolkit import Graph, buffer_of, tensor, written
from tour_eager import handle, new_context, run
from tour_functions import square_plus, while_loop

FETCHES = "call branch loop/Exit_1 stacked updated text wide flag exact large slope".split()


def function_name(name):
    return ("FuncName", name, len(name))


def library(c):
    g = Graph(c)
    x = g.placeholder("x")
    yield g.function("negate", [x], [g.op("Neg", x)])
    yield g.function("same", [x], [x], [])
    yield square_plus(c)

    g = Graph(c)
    x = g.placeholder("x", [2])
    empty = g.op("EmptyTensorList", g.int([2]), g.int(-1), element_dtype=("Type", FLOAT))
    yield g.function("listed", [x], [g.op("TensorListPushBack", empty, x)])

    g = Graph(c)
    variable, x = g.placeholder("variable", [], RESOURCE), g.placeholder("x")
    data = c.GetHandleShapeAndType(g.handle, g.variable("model", [2]))
    view = c.GetBuffer(data)
    c.SetHandleShapeAndType(g.handle, variable, view.data, view.length)
    update = g.op("AssignAddVariableOp", variable, x)
    read = g.read(variable, after=[update])
    yield g.function("bump", [variable, x], [read], [update, read])


def build(c):
    g = Graph(c)
    for function in library(c):
        c.GraphCopyFunction(g.handle, function, None)
    x, ten, floats = g.placeholder("x", [2]), g.const(10.0), ("TypeList", [FLOAT], 1)
    g.op("square_plus", x, ten, name="call")
    branches = {"then_branch": function_name("negate"), "else_branch": function_name("same")}
    g.op("If", g.const(True, BOOL, name="flag"), [x], name="branch", Tout=floats, **branches)
    while_loop(
        g,
        [g.int(0), x],
        lambda g, i, x: g.op("Less", i, g.int(3)),
        lambda g, i, x: [g.op("Add", i, g.int(1)), g.op("Mul", x, g.const(2.0))],
    )
    listed = g.op("listed", x)
    g.op("TensorListStack", listed, g.int([2]), name="stacked", element_dtype=("Type", FLOAT))
    variable = g.variable("v", [2])
    start = g.op("AssignVariableOp", variable, x)
    attrs = {"f": function_name("bump"), "Tout": floats}
    g.op("StatefulPartitionedCall", [variable, x], name="updated", after=[start], **attrs)
    g.const([b"a\0b", b"long" * 20], STRING, name="text")
    g.const(-(2**40), INT64, name="wide")
    g.const(0.1, DOUBLE, name="exact")
    g.op("Sum", g.const([7] * 1000, INT32), g.int(0), name="large")
    g.op("LeakyRelu", g.op("Neg", x), name="slope", alpha=("Float", 0.25))
    return g


def main(path, action, folder):
    c = Recorder(path)
    graph_file, function_file = Path(folder, "graph.pb"), Path(folder, "function.pb")
    if action == "write":
        g, function = build(c), square_plus(c)
        graph_file.write_bytes(g.serialized())
        function_file.write_bytes(written(c, c.FunctionToFunctionDef, function))
    else:
        g, data = Graph(c), function_file.read_bytes()
        source = buffer_of(c, graph_file.read_bytes())
        c.GraphImportGraphDef(g.handle, source, c.NewImportGraphDefOptions())
        function = c.FunctionImportFunctionDef(data, len(data))
    for name in FETCHES:
        g.run([g.find(name)], [(g.find("x"), tensor(c, [1, 2]))])
    context = new_context(c)
    c.E_ContextAddFunction(context, function)
    run(c, context, "square_plus", handle(c, [3]), handle(c, 1.0))
    failures = [entry for entry in c.record if entry[1] == "status" and entry[2] != 0]
    assert not failures, failures
    print(json.dumps([entry[1] for entry in c.record if entry[0] == "note"]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
