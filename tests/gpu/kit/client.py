"""Just enough of the C API, through ctypes, so that the kit works with any Python and NumPy."""

import ctypes
import gzip
import pickle
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

FLOAT32, INT32, INT64, BFLOAT16, FLOAT16 = 1, 3, 9, 14, 19
NUMBERS = {"float32": FLOAT32, "int32": INT32, "int64": INT64}
# ConfigProtos: device_count {"GPU": 0}, and log_device_placement.
CPU_ONLY = b"\x0a\x07\x0a\x03GPU\x10\x00"
LOGS_PLACEMENT = b"\x40\x01"


class Output(ctypes.Structure):
    _fields_ = (("oper", c_void_p), ("index", c_int))


class Statistics(ctypes.Structure):
    _fields_ = tuple(
        (name, c_int64) for name in "kernels fallbacks replays uploaded downloaded in_use".split()
    )


class Value(NamedTuple):
    """A tensor, in a form that needs no NumPy dtype."""

    dtype: int
    shape: tuple
    data: bytes

    @classmethod
    def of(cls, array):
        return cls(NUMBERS[array.dtype.name], array.shape, array.tobytes())

    def floats(self):
        if self.dtype == BFLOAT16:
            return (np.frombuffer(self.data, np.uint16).astype(np.uint32) << 16).view(np.float32)
        return np.frombuffer(self.data, np.float32 if self.dtype == FLOAT32 else np.float16)


class StatusError(Exception):
    def __init__(self, code, message):
        super().__init__(f"status {code}: {message}")
        self.code = code


P = c_void_p
LISTENER = ctypes.CFUNCTYPE(None, c_char_p)
PROTOTYPES = {
    "TF_NewStatus": [P],
    "TF_GetCode": [c_int, P],
    "TF_Message": [c_char_p, P],
    "TF_NewBufferFromString": [P, c_char_p, c_size_t],
    "TF_DeleteBuffer": [None, P],
    "TF_NewGraph": [P],
    "TF_DeleteGraph": [None, P],
    "TF_NewImportGraphDefOptions": [P],
    "TF_DeleteImportGraphDefOptions": [None, P],
    "TF_GraphImportGraphDef": [None, P, P, P, P],
    "TF_GraphOperationByName": [P, P, c_char_p],
    "TF_NewSessionOptions": [P],
    "TF_DeleteSessionOptions": [None, P],
    "TF_SetConfig": [None, P, c_char_p, c_size_t, P],
    "TF_NewSession": [P, P, P, P],
    "TF_DeleteSession": [None, P, P],
    "TF_SessionRun": [None, P, P, P, P, c_int, P, P, c_int, P, c_int, P, P],
    "TF_AllocateTensor": [P, c_int, POINTER(c_int64), c_int, c_size_t],
    "TF_DeleteTensor": [None, P],
    "TF_TensorData": [P, P],
    "TF_TensorByteSize": [c_size_t, P],
    "TF_TensorType": [c_int, P],
    "TF_NumDims": [c_int, P],
    "TF_Dim": [c_int64, P, c_int],
    "TF_RegisterLogListener": [None, LISTENER],
    "TN_GpuNames": [P, P],
    "TN_GpuProblem": [c_char_p, P],
    "TN_StringsAt": [c_char_p, P, c_int],
    "TN_SetTensorFloat32": [None, c_bool],
    "TN_GetGpuStatistics": [Statistics],
}


def load_data(path):
    return pickle.loads(gzip.decompress(Path(path).read_bytes()))


class Library:
    def __init__(self, path):
        self.c = ctypes.CDLL(str(path))
        for name, (result, *arguments) in PROTOTYPES.items():
            function = getattr(self.c, name)
            function.restype, function.argtypes = result, arguments
        self.status = self.c.TF_NewStatus()

    def checked(self, function, *arguments):
        result = function(*arguments, self.status)
        if code := self.c.TF_GetCode(self.status):
            raise StatusError(code, self.c.TF_Message(self.status).decode(errors="replace"))
        return result

    def statistics(self):
        return self.c.TN_GetGpuStatistics()

    def to_tensor(self, value):
        dtype, shape, data = value
        dims = (c_int64 * len(shape))(*shape)
        tensor = self.c.TF_AllocateTensor(dtype, dims, len(shape), len(data))
        ctypes.memmove(self.c.TF_TensorData(tensor), data, len(data))
        return tensor

    def take_value(self, tensor):
        c = self.c
        shape = tuple(c.TF_Dim(tensor, i) for i in range(c.TF_NumDims(tensor)))
        data = ctypes.string_at(c.TF_TensorData(tensor), c.TF_TensorByteSize(tensor))
        value = Value(c.TF_TensorType(tensor), shape, data)
        c.TF_DeleteTensor(tensor)
        return value


class Session:
    """A graph and a session of it, for a `with` block."""

    def __init__(self, library, graph_def, config=b""):
        self.library, c = library, library.c
        self.graph = c.TF_NewGraph()
        self.tensors = []
        buffer = c.TF_NewBufferFromString(graph_def, len(graph_def))
        importing, options = c.TF_NewImportGraphDefOptions(), c.TF_NewSessionOptions()
        try:
            library.checked(c.TF_GraphImportGraphDef, self.graph, buffer, importing)
            library.checked(c.TF_SetConfig, options, config, len(config))
            self.session = library.checked(c.TF_NewSession, self.graph, options)
        finally:
            c.TF_DeleteBuffer(buffer)
            c.TF_DeleteImportGraphDefOptions(importing)
            c.TF_DeleteSessionOptions(options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        c = self.library.c
        self.library.checked(c.TF_DeleteSession, self.session)
        c.TF_DeleteGraph(self.graph)
        for tensor in self.tensors:
            c.TF_DeleteTensor(tensor)

    def operation(self, name):
        return self.library.c.TF_GraphOperationByName(self.graph, name.encode())

    def outputs(self, names):
        parts = [name.partition(":") for name in names]
        return (Output * len(parts))(
            *(Output(self.operation(op), int(i or 0)) for op, _, i in parts)
        )

    def prepare(self, feeds, fetches, targets=()):
        """Returns a function that runs once, and returns the results as TF_Tensors."""
        values = [self.library.to_tensor(value) for value in feeds.values()]
        self.tensors += values
        results = (P * len(fetches))()
        operations = (P * len(targets))(*map(self.operation, targets))
        arguments = (self.library.c.TF_SessionRun, self.session, None)
        arguments += (self.outputs(feeds), (P * len(values))(*values), len(values))
        arguments += (self.outputs(fetches), results, len(fetches), operations, len(targets), None)

        def run():
            self.library.checked(*arguments)
            return results

        return run

    def run(self, feeds, fetches, targets=()):
        return [self.library.take_value(t) for t in self.prepare(feeds, fetches, targets)()]
