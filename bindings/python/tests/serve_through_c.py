"""`python serve_through_c.py LIBRARY MODEL...` prints each model's answer to one float matrix."""

import ctypes as c
import json
import sys

X = (c.c_float * 4)(1, 2, 3, -4)


class Output(c.Structure):
    _fields_ = [("operation", c.c_void_p), ("index", c.c_int)]


def call(name, *arguments):
    function = getattr(library, f"TF_{name}")
    function.restype = c.c_void_p
    return c.c_void_p(function(*arguments))


def checked(name, *arguments):
    status = call("NewStatus")
    result = call(name, *arguments, status)
    if message := c.string_at(call("Message", status)):
        sys.exit(message.decode())
    return result


def serve(path):
    graph, tag = call("NewGraph"), c.byref(c.c_char_p(b"serve"))
    options = call("NewSessionOptions")
    session = checked(
        "LoadSessionFromSavedModel", options, None, path.encode(), tag, 1, graph, None
    )
    feed, fetch = (
        c.byref(Output(call("GraphOperationByName", graph, name), 0))
        for name in (b"serving_default_x", b"StatefulPartitionedCall")
    )
    x, y = call("AllocateTensor", 1, (c.c_int64 * 2)(2, 2), 2, c.c_size_t(16)), c.c_void_p()
    c.memmove(call("TensorData", x), X, 16)
    checked("SessionRun", session, None, feed, c.byref(x), 1, fetch, c.byref(y), 1, None, 0, None)
    count = call("TensorElementCount", y).value
    return list((c.c_float * count).from_address(call("TensorData", y).value))


if __name__ == "__main__":
    library = c.CDLL(sys.argv[1])
    print(json.dumps([serve(path) for path in sys.argv[2:]]))
