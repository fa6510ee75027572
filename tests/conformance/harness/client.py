"""A ctypes client of the TensorFlow C API, for any library that offers it."""

import contextlib
import ctypes
import os
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from . import values as v

INVALID_ARGUMENT, NOT_FOUND, FAILED_PRECONDITION, OUT_OF_RANGE, UNIMPLEMENTED = 3, 5, 9, 11, 12
CODE_NAMES = (
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS "
    "PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED "
    "INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED"
).split()
DTYPES = {
    1: v.float32, 2: v.float64, 3: v.int32, 4: v.uint8, 5: v.int16, 6: v.int8, 7: v.string,
    8: v.complex64, 9: v.int64, 10: v.bool_, 11: v.qint8, 12: v.quint8, 13: v.qint32,
    14: v.bfloat16, 15: v.qint16, 16: v.quint16, 17: v.uint16, 18: v.complex128, 19: v.float16,
    22: v.uint32, 23: v.uint64,
}  # fmt: skip
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
TSTRING_BYTES = 24
REPOSITORY = Path(__file__).resolve().parents[3]


class Output(ctypes.Structure):
    _fields_ = (("oper", c_void_p), ("index", c_int))


class Gradient(ctypes.Structure):
    _fields_ = (("values", Output), ("indices", Output), ("dense_shape", Output))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


class ProfileEvent(ctypes.Structure):
    _fields_ = (
        ("node", c_char_p), ("op", c_char_p), ("output", c_char_p), ("depth", c_int),
        ("start_nanos", c_int64), ("duration_nanos", c_int64),
    )  # fmt: skip


P, S, INT, SIZE = c_void_p, c_char_p, c_int, c_size_t
PROTOTYPES = {  # The result, then the arguments.
    "NewStatus": (P,), "DeleteStatus": (None, P), "GetCode": (INT, P), "Message": (S, P),
    "NewGraph": (P,), "DeleteGraph": (None, P), "GraphOperationByName": (P, P, S),
    "NewBufferFromString": (P, S, SIZE), "DeleteBuffer": (None, P), "GetAllOpList": (P,),
    "NewBuffer": (P,),
    "NewImportGraphDefOptions": (P,), "DeleteImportGraphDefOptions": (None, P),
    "GraphImportGraphDef": (None, P, P, P, P), "GraphToGraphDef": (None, P, P, P),
    "OperationName": (S, P), "AddGradients": (None, P, P, INT, P, INT, P, P, P),
    "GraphGetTensorNumDims": (INT, P, Output, P),
    "GraphGetTensorShape": (None, P, Output, P, INT, P),
    "NewSessionOptions": (P,), "DeleteSessionOptions": (None, P),
    "SetConfig": (None, P, S, SIZE, P),
    "NewSession": (P, P, P, P), "CloseSession": (None, P, P), "DeleteSession": (None, P, P),
    "LoadSessionFromSavedModel": (P, P, P, S, P, INT, P, P, P),
    "SessionRun": (None, P, P, P, P, INT, P, P, INT, P, INT, P, P),
    "AllocateTensor": (P, INT, P, INT, SIZE), "DeleteTensor": (None, P), "TensorData": (P, P),
    "TensorType": (INT, P), "NumDims": (INT, P), "Dim": (c_int64, P, INT),
    "TensorByteSize": (SIZE, P), "StringInit": (None, P), "StringCopy": (None, P, S, SIZE),
    "StringGetDataPointer": (P, P), "StringGetSize": (SIZE, P),
}  # fmt: skip
TENON_PROTOTYPES = {
    "TN_NewProfile": (P,), "TN_DeleteProfile": (None, P), "TN_ProfileCount": (INT, P),
    "TN_ProfileAt": (ProfileEvent, P, INT),
    "TN_OpGradientKind": (INT, S),
    "TN_AddGradients": (None, P, S, P, P, INT, P, INT, P, INT, P, P),
    "TN_NewRunOptions": (P,), "TN_DeleteRunOptions": (None, P),
    "TN_RunOptionsSetProfile": (None, P, P),
    "TN_SessionRun": (None, *PROTOTYPES["SessionRun"][1:-1]),
}  # fmt: skip


class StatusError(Exception):
    """The library answered with a status other than OK."""

    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self):
        return f"{CODE_NAMES[self.code]}: {' '.join(self.message.split())[:400]}"


def tenon_path():
    return Path(os.environ.get("TENON_LIBRARY", REPOSITORY / "dist/lib/libtensorflow.so.2"))


class Library:
    """Has each function of PROTOTYPES as an attribute. For one thread."""

    def __init__(self, path):
        library = ctypes.CDLL(str(Path(path).resolve()))
        for name, (result, *arguments) in PROTOTYPES.items():
            function = getattr(library, "TF_" + name)
            function.restype, function.argtypes = result, arguments
            setattr(self, name, function)
        for name, (result, *arguments) in TENON_PROTOTYPES.items():
            if function := getattr(library, name, None):
                function.restype, function.argtypes = result, arguments
                setattr(self, name, function)
        self.status = self.NewStatus()

    def checked(self, function, *arguments):
        """Calls a function whose last argument is a status."""
        result = function(*arguments, self.status)
        if code := self.GetCode(self.status):
            raise StatusError(code, self.Message(self.status).decode(errors="replace"))
        return result

    def op_list(self):
        return self.take_bytes(self.GetAllOpList())

    def take_bytes(self, handle):
        buffer = Buffer.from_address(handle)
        serialized = ctypes.string_at(buffer.data, buffer.length)
        self.DeleteBuffer(handle)
        return serialized

    def to_tensor(self, array):
        is_text = array.dtype == v.string
        size = array.size * TSTRING_BYTES if is_text else array.nbytes
        dims = (c_int64 * array.ndim)(*array.shape)
        tensor = self.AllocateTensor(DTYPE_NUMBERS[array.dtype], dims, array.ndim, size)
        data = self.TensorData(tensor)
        if is_text:
            for i, item in enumerate(array.flat):
                self.StringInit(data + i * TSTRING_BYTES)
                self.StringCopy(data + i * TSTRING_BYTES, item, len(item))
        elif size:
            ctypes.memmove(data, array.tobytes(), size)
        return tensor

    def to_array(self, tensor):
        shape = [self.Dim(tensor, i) for i in range(self.NumDims(tensor))]
        data, size = self.TensorData(tensor), self.TensorByteSize(tensor)
        dtype = DTYPES[self.TensorType(tensor)]
        if dtype != v.string:
            return np.frombuffer(ctypes.string_at(data, size), dtype).reshape(shape)
        flat = np.empty(size // TSTRING_BYTES, object)
        for i in range(flat.size):
            cell = data + i * TSTRING_BYTES
            flat[i] = ctypes.string_at(self.StringGetDataPointer(cell), self.StringGetSize(cell))
        return flat.reshape(shape)


class Graph(contextlib.AbstractContextManager):
    def __init__(self, lib, graph_def=None):
        self.lib, self.handle = lib, lib.NewGraph()
        if graph_def is None:
            return
        buffer = lib.NewBufferFromString(graph_def, len(graph_def))
        options = lib.NewImportGraphDefOptions()
        try:
            lib.checked(lib.GraphImportGraphDef, self.handle, buffer, options)
        finally:
            lib.DeleteImportGraphDefOptions(options)
            lib.DeleteBuffer(buffer)

    def __exit__(self, *exception):
        self.lib.DeleteGraph(self.handle)

    def graph_def(self):
        buffer = self.lib.NewBuffer()
        self.lib.checked(self.lib.GraphToGraphDef, self.handle, buffer)
        return self.lib.take_bytes(buffer)

    def output(self, name):
        node, _, index = name.partition(":")
        if not (oper := self.lib.GraphOperationByName(self.handle, node.encode())):
            raise StatusError(NOT_FOUND, f"no operation named {node}")
        return Output(oper, int(index or 0))

    def outputs(self, names):
        return (Output * len(names))(*map(self.output, names))

    def name_of(self, output):
        return output.oper and f"{self.lib.OperationName(output.oper).decode()}:{output.index}"

    def add_gradients(self, ys, xs, seeds):
        """The name of each x's dense gradient."""
        lib, results = self.lib, (Output * len(xs))()
        arguments = (self.outputs(ys), len(ys), self.outputs(xs), len(xs), self.outputs(seeds))
        lib.checked(lambda status: lib.AddGradients(self.handle, *arguments, status, results))
        return list(map(self.name_of, results))

    def add_sparse_gradients(self, ys, xs, seeds):
        """For each x, the names of its gradient's values, indices and shape, if it has them."""
        lib, results = self.lib, (Gradient * len(xs))()
        weights = (Gradient * len(ys))(*map(Gradient, self.outputs(seeds)))
        lib.checked(
            lib.TN_AddGradients, self.handle, None, self.outputs(ys), weights, len(ys),
            self.outputs(xs), len(xs), None, 0, results,
        )  # fmt: skip
        parts = ((each.values, each.indices, each.dense_shape) for each in results)
        return [list(filter(None, map(self.name_of, each))) for each in parts]

    def static_shape(self, name):
        """A list with -1 for unknown dimensions, or None for an unknown rank."""
        lib, output = self.lib, self.output(name)
        if (rank := lib.checked(lib.GraphGetTensorNumDims, self.handle, output)) < 0:
            return None
        dims = (c_int64 * rank)()
        lib.checked(lib.GraphGetTensorShape, self.handle, output, dims, rank)
        return list(dims)


class Session(contextlib.AbstractContextManager):
    """A session on `graph`, into which it first loads `saved_model` if there is one."""

    def __init__(self, graph, config=b"", saved_model=None, tags=("serve",)):
        self.graph, self.lib = graph, graph.lib
        lib, options = self.lib, self.lib.NewSessionOptions()
        try:
            lib.checked(lib.SetConfig, options, config, len(config))
            if saved_model is None:
                self.handle = lib.checked(lib.NewSession, graph.handle, options)
            else:
                names = (S * len(tags))(*[tag.encode() for tag in tags])
                where = (bytes(saved_model), names, len(tags), graph.handle, None)
                self.handle = lib.checked(lib.LoadSessionFromSavedModel, options, None, *where)
        finally:
            lib.DeleteSessionOptions(options)

    def __exit__(self, *exception):
        self.lib.checked(self.lib.CloseSession, self.handle)
        self.lib.checked(self.lib.DeleteSession, self.handle)

    def steps(self, feeds, fetches, targets=()):
        """The op of each step that Tenon takes in this run."""
        lib = self.lib
        profile, options = lib.TN_NewProfile(), lib.TN_NewRunOptions()
        try:
            lib.TN_RunOptionsSetProfile(options, profile)
            self.run(feeds, fetches, targets, options)
            events = (lib.TN_ProfileAt(profile, i) for i in range(lib.TN_ProfileCount(profile)))
            return [event.op.decode() for event in events]
        finally:
            lib.TN_DeleteRunOptions(options)
            lib.TN_DeleteProfile(profile)

    def run(self, feeds, fetches, targets=(), tenon_options=None):
        lib, find = self.lib, self.graph.output
        function, no_metadata = (
            (lib.TN_SessionRun, ()) if tenon_options else (lib.SessionRun, (None,))
        )
        inputs = (P * len(feeds))(*map(lib.to_tensor, feeds.values()))
        outputs = (P * len(fetches))()
        try:
            lib.checked(
                function, self.handle, tenon_options,
                (Output * len(feeds))(*map(find, feeds)), inputs, len(feeds),
                (Output * len(fetches))(*map(find, fetches)), outputs, len(fetches),
                (P * len(targets))(*[find(name).oper for name in targets]), len(targets),
                *no_metadata,
            )  # fmt: skip
            for (name, fed), tensor in zip(feeds.items(), inputs, strict=True):
                after = lib.to_array(tensor)
                is_text = fed.dtype == v.string
                intact = (after == fed).all() if is_text else after.tobytes() == fed.tobytes()
                assert intact, f"the run changed its feed {name}"
            return [lib.to_array(tensor) for tensor in outputs]
        finally:
            for tensor in filter(None, (*inputs, *outputs)):
                lib.DeleteTensor(tensor)
