"""The eager API."""

import ctypes

from recorder import FLOAT, INT32, STRING, encode
from toolkit import Graph, contents, quiet, tensor, written
from tour_functions import square_plus
from tour_sessions import note_devices

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


@quiet
def new_context(c):
    return c.E_NewContext(c.E_NewContextOptions())


@quiet
def handle(c, values, dtype=FLOAT, shape=None):
    return c.E_NewTensorHandle(tensor(c, values, dtype, shape))


def execute(c, op, room=4):
    """Notes the values of the results that have any, and returns their handles."""
    results, count = [None] * room, [room]
    c.E_Execute(op, results, count)
    results = [] if c.code else results[: count[0]]
    for each in results:
        if c.E_TensorHandleDataType(each) < 20:
            c.note(contents(c, c.E_TensorHandleResolve(each)))
    return results


def run(c, context, name, *inputs, **attrs):
    """An attribute is a tuple of the setter's name, after "OpSetAttr", and its arguments."""
    op = c.E_NewOp(context, name)
    for each in inputs:
        if isinstance(each, list):
            c.E_OpAddInputList(op, list(each), len(each))
        else:
            c.E_OpAddInput(op, each)
    for key, (setter, *values) in attrs.items():
        getattr(c, f"E_OpSetAttr{setter}")(op, key, *values)
    results = execute(c, op)
    c.E_DeleteOp(op)
    return results


def contexts(c):
    options = c.E_NewContextOptions()
    config = encode("ConfigProto", "intra_op_parallelism_threads: 1")
    c.E_ContextOptionsSetConfig(options, b"\xff", 1)
    c.E_ContextOptionsSetConfig(options, config, len(config))
    c.E_ContextOptionsSetAsync(options, 0)
    c.E_ContextOptionsSetDevicePlacementPolicy(options, 1)
    context = c.E_NewContext(options)
    c.E_DeleteContextOptions(options)
    c.E_ContextGetDevicePlacementPolicy(context)
    c.E_ContextSetThreadLocalDevicePlacementPolicy(context, 3)
    c.E_ContextGetDevicePlacementPolicy(context)
    note_devices(c, c.E_ContextListDevices(context))
    c.E_IsCustomDevice(context, CPU), c.E_ContextSetLogDevicePlacement(context, 0)
    c.E_ContextEnableRunMetadata(context), c.E_ContextStartStep(context)
    run(c, context, "Neg", handle(c, 1.0))
    c.E_ContextEndStep(context), written(c, c.E_ContextExportRunMetadata, context)
    c.E_ContextDisableRunMetadata(context), c.E_ContextClearCaches(context)

    before, executor = c.E_ContextGetExecutorForThread(context), c.E_NewExecutor(True, True, 0)
    c.E_ExecutorIsAsync(before), c.E_ExecutorIsAsync(executor)
    c.E_ContextSetExecutorForThread(context, executor)
    run(c, context, "Neg", handle(c, 2.0))
    c.E_ExecutorWaitForAllPendingNodes(executor)
    c.E_ContextSetExecutorForThread(context, before)
    c.E_DeleteExecutor(executor), c.E_DeleteContext(context)


def handles(c):
    context, matrix = new_context(c), handle(c, [1, 2, 3, 4, 5, 6], INT32, [2, 3])
    c.E_TensorHandleDataType(matrix), c.E_TensorHandleNumDims(matrix)
    c.E_TensorHandleNumElements(matrix), c.E_TensorHandleDim(matrix, 1)
    c.E_TensorHandleDeviceName(matrix), c.E_TensorHandleBackingDeviceName(matrix)
    c.E_TensorHandleNumDims(None), c.E_TensorHandleResolve(None)
    info = c.E_TensorHandleTensorDebugInfo(matrix)
    c.E_TensorDebugInfoOnDeviceNumDims(info), c.E_TensorDebugInfoOnDeviceDim(info, 1)
    c.E_DeleteTensorDebugInfo(info)
    shared = c.E_TensorHandleCopySharingTensor(matrix)
    copy = c.E_TensorHandleCopyToDevice(matrix, context, "CPU:0")
    c.E_TensorHandleCopyToDevice(matrix, context, "GPU:7")
    c.E_DeleteTensorHandle(matrix)
    views = [c.E_TensorHandleResolve(each) for each in (shared, shared, copy)]
    c.note([contents(c, each) for each in views], c.TensorData(views[0]) == c.TensorData(views[1]))


def ops(c):
    context, x = new_context(c), handle(c, [1, 2, 3, 4], shape=[2, 2])
    c.E_NewOp(context, "Absent")
    op = c.E_NewOp(context, "AddN")
    c.E_OpGetName(op), c.note(c.E_OpGetContext(op) == context), c.E_OpGetDevice(op)
    c.E_OpSetDevice(op, "not a device"), c.E_OpSetDevice(op, CPU), c.E_OpGetDevice(op)
    c.E_OpAddInputList(op, [x, x, x], 3)
    c.E_OpGetFlatInputCount(op), c.note(c.E_OpGetFlatInput(op, 1) == x)
    c.E_OpGetInputLength(op, "inputs"), c.E_OpGetOutputLength(op, "sum")
    c.E_OpGetInputLength(op, "absent")
    is_list = [9]
    for name in ("N", "T", "absent"):
        c.E_OpGetAttrType(op, name, is_list)
    c.E_OpNameGetAttrType(context, "Squeeze", "squeeze_dims", is_list), c.note(is_list)
    execute(c, op)
    c.E_OpReset(op, "Neg", None), c.E_OpAddInput(op, x)
    execute(c, op, room=0)
    run(c, context, "Add", x), run(c, context, "Add", x, handle(c, 1, INT32))
    run(c, context, "Add", x, handle(c, [1, 2, 3])), run(c, context, "Cast", x)


def op_attributes(c):
    context, x = new_context(c), handle(c, [1, -2, 3, 4], shape=[2, 2])
    words = [handle(c, each, STRING) for each in (b"a", b"b")]
    value, dims = encode("AttrValue", "i: 1"), (ctypes.c_int64 * 1)(2)
    run(c, context, "MatMul", x, x, transpose_a=("Bool", 1))
    run(c, context, "Cast", x, DstT=("Type", INT32))
    run(c, context, "LeakyRelu", x, alpha=("Float", 0.5))
    run(c, context, "Unpack", x, num=("Int", 2), axis=("ValueProto", value, len(value)))
    run(c, context, "StringJoin", words, separator=("String", "-", 1))
    run(c, context, "Bucketize", x, boundaries=("FloatList", [0, 3.5], 2))
    run(c, context, "Squeeze", handle(c, [7], shape=[1, 1]), squeeze_dims=("IntList", [1], 1))
    run(c, context, "Const", dtype=("Type", FLOAT), value=("Tensor", tensor(c, [8, 9])))
    run(c, context, "Neg", x, _flags=("BoolList", [1, 0], 2), _texts=("StringList", [b"a"], [1], 1))
    run(c, context, "EnsureShape", x, shape=("Shape", [3, -1], 2))
    shapes = ("ShapeList", [ctypes.addressof(dims)], [1], 1)
    run(c, context, "TensorDataset", [handle(c, [1, 2])], output_shapes=shapes)
    attrs = {"dtype": ("Type", FLOAT), "shape": ("Shape", [2, 2], 2)}
    (variable,) = run(c, context, "VarHandleOp", shared_name=("String", "v", 1), **attrs)
    (
        run(c, context, "AssignVariableOp", variable, x),
        run(c, context, "AssignAddVariableOp", variable, x),
    )
    run(c, context, "ReadVariableOp", variable, dtype=("Type", FLOAT))


def eager_functions(c):
    context, function = new_context(c), square_plus(c)
    x, y = handle(c, [1, 2]), handle(c, 10.0)
    c.E_ContextHasFunction(context, "square_plus")
    c.E_ContextAddFunction(context, function), c.E_ContextHasFunction(context, "square_plus")
    g = Graph(c)
    a, b = g.placeholder("a"), g.placeholder("b")
    data = written(c, c.FunctionToFunctionDef, g.function("swap", [a, b], [b, a]))
    (
        c.E_ContextAddFunctionDef(context, data, len(data)),
        c.E_ContextAddFunctionDef(context, b"\xff", 1),
    )
    c.E_ContextAddFunction(context, g.function("square_plus", [a, b], [a]))
    run(c, context, "square_plus", x, y), run(c, context, "swap", x, y)

    results = {"Tout": ("TypeList", [FLOAT, FLOAT], 2)}
    callees = [c.E_NewOp(context, name) for name in ("square_plus", "swap")]
    run(c, context, "PartitionedCall", [x, y], f=("FunctionName", "swap", 4), **results)
    run(c, context, "PartitionedCall", [x, y], f=("Function", callees[0]), **results)
    run(
        c,
        context,
        "Case",
        handle(c, 1, INT32),
        [x, y],
        branches=("FunctionList", callees, 2),
        **results,
    )
    for _ in range(2):
        c.E_ContextRemoveFunction(context, "swap"), c.E_ContextHasFunction(context, "swap")


SCENARIOS = [contexts, handles, ops, op_attributes, eager_functions]
