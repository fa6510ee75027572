"""One engine in a process of its own. Each line of input names a method of Worker to call.

usage: worker.py ENGINE LIBRARY THREADS CALL_LOOP     (run.py starts it)
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from engines import ENGINES, Engine, Feeds, PreparedCall, array_of
from harness.compare import mismatch
from harness.model_cases import read_case

MAX_SAMPLES = 20_000


class NativeCall(ctypes.Structure):
    _fields_ = (
        ("run", c_void_p),
        ("arguments", c_void_p * 12),
        ("release", c_void_p),
        ("outputs", c_void_p),
        ("num_outputs", c_int64),
    )


def native(call: PreparedCall) -> NativeCall:
    def word(value: Any) -> int | None:
        if isinstance(value, ctypes.c_size_t):
            return value.value
        return ctypes.cast(value, c_void_p).value

    arguments = (c_void_p * 12)(*map(word, call.arguments))
    outputs = word(call.outputs or None)
    return NativeCall(word(call.run), arguments, word(call.release), outputs, len(call.outputs))


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024 / 1e6


def requests_of(case: Any) -> list[Feeds]:
    """The inputs of a case. If it has several, each row is also sent alone, so shapes change."""
    names = case["runs"][0]["feeds"].keys()
    whole = [run["feeds"] for run in case["runs"] if run["feeds"].keys() == names]
    if len(whole) == 1:
        return whole
    rows = [
        {name: x[i : i + 1]} for each in whole for name, x in each.items() for i in range(len(x))
    ]
    return whole + rows


class Worker:
    def __init__(self, engine: str, library: str, threads: str, call_loop: str) -> None:
        self.start_engine = functools.partial(ENGINES[engine], Path(library), int(threads))
        self.engine: Engine | None = None
        self.cleanup = contextlib.ExitStack()
        self.repeat_calls = ctypes.CDLL(call_loop).RepeatCalls
        self.repeat_calls.restype = c_int64

    def open(self, folder: str) -> dict[str, float]:
        """Loads a model and checks an answer. The figures count only in a fresh process."""
        self.cleanup.close()
        self.case = read_case(Path(folder))
        resident, start = megabytes("VmRSS"), time.perf_counter()
        self.engine = self.engine or self.start_engine()
        self.engine.open(Path(folder), self.case, self.cleanup)
        outputs = self.engine.run(self.case["runs"][0]["feeds"])
        seconds = time.perf_counter() - start
        self.check(outputs, copies=1)
        self.prepare(copies=1, callers=1)
        self.repeat(0, min_passes=3, seconds=0)
        return {"load": seconds * 1e3, "memory": megabytes("VmHWM") - resident}

    def check(self, outputs: list[Any], copies: int) -> None:
        for got, want in zip(outputs, self.case["runs"][0]["fetches"].values(), strict=True):
            expected = np.concatenate([want] * copies) if copies > 1 else want
            if difference := mismatch(got, expected, self.case["rtol"], self.case["atol"]):
                raise ValueError(f"wrong output: {difference}")

    def prepare(self, copies: int, callers: int) -> None:
        """Readies each caller's requests, with the batch repeated `copies` times, and warms up."""
        assert self.engine is not None
        self.requests = [
            {name: np.concatenate([x] * copies) for name, x in feeds.items()}
            for feeds in requests_of(self.case)
        ]
        answers = [self.engine.run(feeds) for feeds in self.requests]
        self.check(answers[0], copies)
        self.prepared = [
            [self.engine.prepare(feeds, concurrent=callers > 1) for feeds in self.requests]
            for _ in range(callers)
        ]
        self.calls = [array_of(NativeCall, [*map(native, calls)]) for calls in self.prepared]
        self.throughput(seconds=0)

    def repeat(self, caller: int, min_passes: int, seconds: float) -> tuple[int, Any]:
        calls, durations = self.calls[caller], np.empty(MAX_SAMPLES, np.int64)
        counts = map(c_int64, (len(calls), min_passes, int(seconds * 1e9)))
        where = (c_void_p(durations.ctypes.data), c_int64(MAX_SAMPLES))
        passes = self.repeat_calls(calls, *counts, *where)
        return passes * len(calls), durations[:passes] / len(calls)

    def latencies(self, min_passes: int, seconds: float) -> list[float]:
        """In milliseconds. Another engine has just had the caches, so a few calls go untimed."""
        self.repeat(0, 0, seconds / 20)
        return list(self.repeat(0, min_passes, seconds)[1] / 1e6)

    def throughput(self, seconds: float) -> list[float]:
        """Calls per second, as one sample."""
        callers = range(len(self.calls))
        with ThreadPoolExecutor(len(callers)) as pool:
            start = time.perf_counter()
            deadline = start + seconds
            counts = pool.map(lambda i: self.repeat(i, 1, deadline - time.perf_counter()), callers)
            return [sum(count for count, _ in counts) / (time.perf_counter() - start)]


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Engines print.
    worker = Worker(*sys.argv[1:])
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"result": getattr(worker, method)(**arguments)}
        except Exception as error:
            reply = {"error": " ".join(str(error).split())[:300]}
        print(json.dumps(reply), file=replies, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
