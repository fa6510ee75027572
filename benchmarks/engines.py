"""Each engine behind its own C API: loading a model, running it, and preparing a timed call."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from harness import client, model_cases
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]


@dataclasses.dataclass
class PreparedCall:
    """What call_loop.c repeats. Its inputs are made once; its outputs are freed every time."""

    run: Any
    arguments: Sequence[Any]
    release: Any = None
    outputs: Any = ()


class Engine(Protocol):
    def __init__(self, library: Path, threads: int) -> None: ...

    def open(self, folder: Path, case: Any, cleanup: contextlib.ExitStack) -> None: ...

    def run(self, feeds: Feeds) -> list[NDArray[Any]]: ...

    def prepare(self, feeds: Feeds, concurrent: bool) -> PreparedCall: ...


def array_of(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def floats_at(address: c_void_p, dims: Sequence[int]) -> NDArray[np.float32]:
    data = ctypes.string_at(address, 4 * int(np.prod(dims)))
    return np.frombuffer(data, np.float32).reshape(dims)


class TensorFlowApi:
    """Tenon or libtensorflow."""

    def __init__(self, library: Path, threads: int) -> None:
        self.lib = client.Library(library)
        self.config = bytes([0x10, threads, 0x28, threads])  # ConfigProto's two thread counts.

    def open(self, folder: Path, case: Any, cleanup: contextlib.ExitStack) -> None:
        opening = model_cases.open_session(self.lib, folder, case, self.config)
        self.session, self.cleanup = cleanup.enter_context(opening), cleanup
        self.fetches = list(case["runs"][0]["fetches"])

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        return list(self.session.run(feeds, self.fetches))

    def prepare(self, feeds: Feeds, concurrent: bool) -> PreparedCall:
        lib, find = self.lib, self.session.graph.output
        values = [lib.to_tensor(array) for array in feeds.values()]
        for value in values:
            self.cleanup.callback(lib.DeleteTensor, value)
        outputs = (c_void_p * len(self.fetches))()
        arguments = (
            self.session.handle, 0,
            array_of(client.Output, [*map(find, feeds)]), array_of(c_void_p, values), len(feeds),
            array_of(client.Output, [*map(find, self.fetches)]), outputs, len(outputs),
            0, 0, 0, lib.NewStatus(),
        )  # fmt: skip
        return PreparedCall(lib.SessionRun, arguments, lib.DeleteTensor, outputs)


ORT_FUNCTIONS = {  # Positions in OrtApi, which only ever grows.
    "GetErrorMessage": 2, "CreateEnv": 3, "DisableTelemetryEvents": 6, "CreateSession": 7, "Run": 9,
    "CreateSessionOptions": 10, "SetSessionGraphOptimizationLevel": 23, "SetIntraOpNumThreads": 24,
    "CreateTensorWithDataAsOrtValue": 49, "GetTensorMutableData": 51, "GetDimensionsCount": 61,
    "GetDimensions": 62, "GetTensorTypeAndShape": 65, "CreateCpuMemoryInfo": 69,
    "ReleaseSession": 95, "ReleaseValue": 96,
}  # fmt: skip
ORT_API_VERSION, ORT_LOG_ERRORS, ORT_ENABLE_ALL = 16, 3, 99
ONNX_DTYPES = {"float32": 1, "int32": 6, "int64": 7}


class OnnxRuntime:
    def __init__(self, library: Path, threads: int) -> None:
        get_base = ctypes.CDLL(str(library)).OrtGetApiBase
        get_base.restype = ctypes.POINTER(c_void_p)
        table = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p))(get_base()[0])(ORT_API_VERSION)
        self.api = {
            name: ctypes.CFUNCTYPE(c_void_p)(table[at]) for name, at in ORT_FUNCTIONS.items()
        }
        self.env = self.make("CreateEnv", ORT_LOG_ERRORS, b"benchmark")
        self.call("DisableTelemetryEvents", self.env)
        self.options = self.make("CreateSessionOptions")
        self.call("SetSessionGraphOptimizationLevel", self.options, ORT_ENABLE_ALL)
        self.call("SetIntraOpNumThreads", self.options, threads)
        self.memory = self.make("CreateCpuMemoryInfo", 1, 0)

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.api[name](*arguments):
            message = self.api["GetErrorMessage"](c_void_p(status))
            raise RuntimeError(ctypes.string_at(message).decode())

    def make(self, name: str, *arguments: Any) -> c_void_p:
        result = c_void_p()
        self.call(name, *arguments, byref(result))
        return result

    def open(self, folder: Path, case: Any, cleanup: contextlib.ExitStack) -> None:
        path = bytes(folder / "model.onnx")
        self.session = self.make("CreateSession", self.env, path, self.options)
        cleanup.callback(self.api["ReleaseSession"], self.session)

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        prepared = self.prepare(feeds, concurrent=False)
        self.call("Run", *prepared.arguments)
        value = c_void_p(prepared.outputs[0])
        layout = self.make("GetTensorTypeAndShape", value)
        rank = self.make("GetDimensionsCount", layout).value or 0
        dims = (c_int64 * rank)()
        self.call("GetDimensions", layout, dims, c_size_t(rank))
        output = floats_at(self.make("GetTensorMutableData", value), list(dims))
        prepared.release(value)
        return [output]

    def prepare(self, feeds: Feeds, concurrent: bool) -> PreparedCall:
        """The call borrows the arrays."""
        values = [
            self.make(
                "CreateTensorWithDataAsOrtValue", self.memory, c_void_p(x.ctypes.data),
                c_size_t(x.nbytes), array_of(c_int64, x.shape), c_size_t(x.ndim),
                ONNX_DTYPES[x.dtype.name],
            )
            for x in feeds.values()
        ]  # fmt: skip
        outputs = (c_void_p * 1)()
        arguments = (
            self.session, c_void_p(),
            array_of(c_char_p, [b"in%d" % i for i in range(len(feeds))]),
            array_of(c_void_p, values), c_size_t(len(feeds)),
            array_of(c_char_p, [b"out0"]), c_size_t(1), outputs,
        )  # fmt: skip
        return PreparedCall(self.api["Run"], arguments, self.api["ReleaseValue"], outputs)


class OpenVinoShape(ctypes.Structure):
    _fields_ = (("rank", c_int64), ("dims", ctypes.POINTER(c_int64)))


class OpenVino:
    """Reads the same ONNX file. Concurrent callers get a stream per thread."""

    def __init__(self, library: Path, threads: int) -> None:
        self.lib, self.threads = ctypes.CDLL(str(library)), threads
        self.lib.ov_get_last_err_msg.restype = c_char_p
        self.core = self.make("core_create")

    def call(self, name: str, *arguments: Any) -> None:
        if self.lib["ov_" + name](*arguments) != 0:
            raise RuntimeError(f"{name}: {self.lib.ov_get_last_err_msg()}")

    def make(self, name: str, *arguments: Any, then: Sequence[bytes] = ()) -> c_void_p:
        result = c_void_p()
        self.call(name, *arguments, byref(result), *then)
        return result

    def open(self, folder: Path, case: Any, cleanup: contextlib.ExitStack) -> None:
        self.path, self.cleanup = bytes(folder / "model.onnx"), cleanup
        self.by_streams: dict[int, c_void_p] = {}

    def compiled(self, streams: int) -> c_void_p:
        if streams not in self.by_streams:
            settings = (
                b"INFERENCE_PRECISION_HINT", b"f32", b"NUM_STREAMS", b"%d" % streams,
                b"INFERENCE_NUM_THREADS", b"%d" % self.threads, b"ENABLE_HYPER_THREADING", b"YES",
            )  # fmt: skip
            where = (self.core, self.path, b"CPU", c_size_t(len(settings)))
            model = self.make("core_compile_model_from_file", *where, then=settings)
            self.cleanup.callback(self.lib.ov_compiled_model_free, model)
            self.by_streams[streams] = model
        return self.by_streams[streams]

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        (request,) = self.prepare(feeds, concurrent=False).arguments
        self.call("infer_request_infer", request)
        tensor, shape = self.make("infer_request_get_output_tensor", request), OpenVinoShape()
        self.call("tensor_get_shape", tensor, byref(shape))
        return [floats_at(self.make("tensor_data", tensor), shape.dims[: shape.rank])]

    def prepare(self, feeds: Feeds, concurrent: bool) -> PreparedCall:
        model = self.compiled(self.threads if concurrent else 1)
        request = self.make("compiled_model_create_infer_request", model)
        self.cleanup.callback(self.lib.ov_infer_request_free, request)
        for i, x in enumerate(feeds.values()):
            tensor = self.make("infer_request_get_tensor", request, b"in%d" % i)
            self.call("tensor_set_shape", tensor, OpenVinoShape(x.ndim, array_of(c_int64, x.shape)))
            ctypes.memmove(self.make("tensor_data", tensor), x.ctypes.data, x.nbytes)
        return PreparedCall(self.lib.ov_infer_request_infer, (request,))


ENGINES: dict[str, type[Engine]] = {
    "tenon": TensorFlowApi,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "libtensorflow": TensorFlowApi,
}
