"""Sessions, partial runs, devices, SavedModels and checkpoints."""

import ctypes

from recorder import FLOAT, INT32, ROOT, encode
from toolkit import Graph, buffer_of, contents, take_bytes, tensor
from tour_functions import while_loop

MODEL = ROOT / "examples/digits/model"
LISTENER = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(lambda line: None)


def note_devices(c, devices):
    c.DeviceListCount(devices), c.DeviceListName(devices, 0), c.DeviceListType(devices, 0)
    c.note(c.DeviceListMemoryBytes(devices, 0, record=False) > 0)
    c.note(c.DeviceListIncarnation(devices, 0, record=False) != 0)
    c.DeviceListName(devices, 9), c.DeviceListType(devices, -1)
    c.DeviceListMemoryBytes(devices, 9), c.DeviceListIncarnation(devices, 9)
    c.DeleteDeviceList(devices)


def sessions(c):
    c.RegisterLogListener(LISTENER)
    g, options = Graph(c), c.NewSessionOptions()
    c.SetTarget(options, "")
    c.SetConfig(options, b"\xff", 1)
    config = encode("ConfigProto", "intra_op_parallelism_threads: 1")
    c.SetConfig(options, config, len(config))
    x = g.placeholder("x")
    negated = g.op("Neg", x)
    session = c.NewSession(g.handle, options)
    c.DeleteSessionOptions(options)
    feeds = [(x, tensor(c, [1, 2]))]
    g.run([negated, negated], feeds, session=session)
    g.run([negated], session=session)
    g.run([negated], feeds * 2, session=session)
    g.run([], session=session)

    variable = g.variable("v", [2])
    start, read = g.op("AssignVariableOp", variable, negated), g.read(variable)
    c.ExtendSession(session)
    g.run([read], session=session)
    g.run([], feeds, [start], session=session)
    note_devices(c, c.SessionListDevices(session))
    c.DeleteGraph(g.handle)
    g.run([read], session=session)
    c.CloseSession(session)
    g.run([read], session=session)
    c.DeleteSession(session)


def timeouts(c):
    g = Graph(c)
    # libtensorflow reports a timeout only once the loop has ended, so it cannot be endless.
    slow = while_loop(
        g,
        [g.int(0)],
        lambda g, i: g.op("Less", i, g.int(200_000)),
        lambda g, i: [g.op("Add", i, g.int(1))],
    )
    g.run(slow, options=buffer_of(c, encode("RunOptions", "timeout_in_ms: 1")))
    options, config = c.NewSessionOptions(), encode("ConfigProto", "operation_timeout_in_ms: 1")
    c.SetConfig(options, config, len(config))
    g.run(slow, session=c.NewSession(g.handle, options))


def two_stages(c):
    g = Graph(c)
    a, b = g.placeholder("a"), g.placeholder("b")
    first = g.op("Square", a, name="first")
    return g, a, b, first, g.op("Add", first, b, name="second")


def partial_runs(c):
    g, a, b, first, second = two_stages(c)
    session = g.session()

    def step(feed, fetch):
        result, feeds = [None], [feed] if feed else []
        values = [tensor(c, 3.0) for _ in feeds]
        c.SessionPRun(session, handle[0], feeds, values, len(feeds), [fetch], result, 1, None, 0)
        c.note(contents(c, result[0]))

    handle = [None]
    c.SessionPRunSetup(session, [a, b], 2, [first, second], 2, None, 0, handle)
    step(a, second)
    step(a, first), step(a, second), step(None, first), step(None, b)
    step(b, second), step(b, second)
    c.DeletePRunHandle(handle[0])
    c.DeleteSession(session)


def deprecated_session(c):
    g, options = two_stages(c)[0], c.NewSessionOptions()
    session, data = c.NewDeprecatedSession(options), g.serialized()
    c.ExtendGraph(session, data, len(data))
    more = """node { name: "third" op: "Neg" input: "second"
        attr { key: "T" value { type: DT_FLOAT } } } versions { producer: 2129 }"""
    for data in (encode("GraphDef", more), b"\xff"):
        c.ExtendGraph(session, data, len(data))
    for fetch in ("third:0", "absent:0"):
        values, result = [tensor(c, 2.0), tensor(c, 1.0)], [None]
        c.Run(session, None, ["a:0", "b"], values, 2, [fetch], result, 1, ["first"], 1, None)
        c.note(contents(c, result[0]))
    handle = [None]
    c.PRunSetup(session, ["a:0", "b:0"], 2, ["first:0", "third:0"], 2, None, 0, handle)
    for feed, fetch in [("a:0", "first:0"), ("b:0", "third:0")]:
        c.PRun(session, handle[0], [feed], [tensor(c, 3.0)], 1, [fetch], result, 1, None, 0)
        c.note(contents(c, result[0]))
    c.DeletePRunHandle(handle[0])
    note_devices(c, c.DeprecatedSessionListDevices(session))
    c.Reset(options, None, 0)
    c.CloseDeprecatedSession(session), c.DeleteDeprecatedSession(session)


def saved_model(c):
    def load(path, tag):
        g, meta = Graph(c), c.NewBuffer()
        options = c.NewSessionOptions()
        session = c.LoadSessionFromSavedModel(options, None, str(path), [tag], 1, g.handle, meta)
        c.note(b"serving_default" in take_bytes(c, meta))
        return g, session

    load(MODEL, "absent"), load(MODEL / "absent", "serve")
    g, session = load(MODEL, "serve")
    pixels, scores = g.find("serving_default_pixels"), g.find("StatefulPartitionedCall")
    g.note_shape(pixels), g.note_shape(scores)
    best = g.op("ArgMax", scores, g.int(1), output_type=("Type", INT32))
    image = tensor(c, [16.0 * (i % 8 in (3, 4)) for i in range(64)], FLOAT, [1, 8, 8])
    g.run([best], [(pixels, image)], session=session)
    c.DeleteSession(session)


def checkpoints(c):
    c.NewCheckpointReader(str(MODEL / "absent"))
    reader = c.NewCheckpointReader(str(MODEL / "variables/variables"))
    for i in range(c.CheckpointReaderSize(reader)):
        name = c.CheckpointReaderGetVariable(reader, i)
        (
            c.CheckpointReaderHasTensor(reader, name),
            c.CheckpointReaderGetVariableDataType(reader, name),
        )
        dims = [0] * c.CheckpointReaderGetVariableNumDims(reader, name)
        c.CheckpointReaderGetVariableShape(reader, name, dims, len(dims))
        c.note(dims, contents(c, c.CheckpointReaderGetTensor(reader, name))[2][:3])
        c.CheckpointReaderGetVariableShape(reader, name, [0] * 9, 9)
    c.CheckpointReaderHasTensor(reader, "absent"), c.CheckpointReaderGetTensor(reader, "absent")
    c.DeleteCheckpointReader(reader)


SCENARIOS = [sessions, timeouts, partial_runs, deprecated_session, saved_model, checkpoints]
