"""Runs the digits model through the C API, with nothing but Python's standard library.

usage: python classify.py [LIBRARY]

It calls only libtensorflow's own functions, so a binding in any language can start the same way.
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TF_FLOAT = 1


class Output(ctypes.Structure):
    _fields_ = (("oper", c_void_p), ("index", c_int))


library = ctypes.CDLL(sys.argv[1] if sys.argv[1:] else str(ROOT / "dist/lib/libtensorflow.so.2"))


def declare(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((name, library))


P = c_void_p
new_status = declare("TF_NewStatus", P)
get_code = declare("TF_GetCode", c_int, P)
message = declare("TF_Message", c_char_p, P)
new_graph = declare("TF_NewGraph", P)
find_operation = declare("TF_GraphOperationByName", P, P, c_char_p)
new_options = declare("TF_NewSessionOptions", P)
load = declare("TF_LoadSessionFromSavedModel", P, P, P, c_char_p, P, c_int, P, P, P)
run = declare("TF_SessionRun", None, P, P, P, P, c_int, P, P, c_int, P, c_int, P, P)
delete_session = declare("TF_DeleteSession", None, P, P)
allocate_tensor = declare("TF_AllocateTensor", P, c_int, P, c_int, c_size_t)
floats_of = declare("TF_TensorData", POINTER(c_float), P)
element_count = declare("TF_TensorElementCount", c_int64, P)


def delete(kind: str, pointer: Any) -> None:
    declare(f"TF_Delete{kind}", None, P)(pointer)


def check(status: int) -> None:
    if get_code(status) != 0:
        sys.exit(message(status).decode())


def main() -> None:
    status, graph, options = new_status(), new_graph(), new_options()
    model, tag = bytes(ROOT / "examples/digits/model"), c_char_p(b"serve")
    session = load(options, None, model, byref(tag), 1, graph, None, status)
    check(status)

    # An upright stroke.
    image = P(allocate_tensor(TF_FLOAT, (c_int64 * 3)(1, 8, 8), 3, 64 * ctypes.sizeof(c_float)))
    pixels = floats_of(image)
    for i in range(64):
        pixels[i] = 16 if i % 8 in (3, 4) else 0

    # `tenon show examples/digits/model` prints these names.
    feed = Output(find_operation(graph, b"serving_default_pixels"), 0)
    fetch = Output(find_operation(graph, b"StatefulPartitionedCall"), 0)
    result = P()
    feeds, fetches = (byref(feed), byref(image), 1), (byref(fetch), byref(result), 1)
    run(session, None, *feeds, *fetches, None, 0, None, status)
    check(status)
    probabilities = floats_of(result)[: element_count(result)]
    print(probabilities.index(max(probabilities)))

    delete("Tensor", result)
    delete("Tensor", image)
    delete_session(session, status)
    delete("SessionOptions", options)
    delete("Graph", graph)
    delete("Status", status)


if __name__ == "__main__":
    main()
