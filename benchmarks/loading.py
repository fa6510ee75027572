"""Measures how the time and memory of a first answer grow with the number of nodes.

Each figure is that of one `tenon run` process, which loads the model, compiles it and runs it once.
Times are CPU times, which other work on the machine disturbs least.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from report import rounded

COMMAND = Path(__file__).resolve().parents[1] / "dist/bin/tenon"
SIZES = (10_000, 100_000)
# A child's peak memory starts from its parent's, so a small process must start the command.
LAUNCHER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""
HEADING = """### Loading and running a large graph once: CPU seconds, and peak MB

| Graph | 10,000 nodes | 100,000 nodes | Growth in time | Growth in memory |
|---|---:|---:|---:|---:|
"""


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, payload: bytes | str) -> bytes:
    data = payload.encode() if isinstance(payload, str) else payload
    return varint(number << 3 | 2) + varint(len(data)) + data


def entry(number: int, key: str, value: bytes | str) -> bytes:
    return field(number, field(1, key) + field(2, value))


FLOAT = b"\x30\x01"  # As an AttrValue.


def node(name: str, op: str, *inputs: str, **attrs: bytes) -> bytes:
    edges = b"".join(field(3, each) for each in inputs)
    described = b"".join(entry(5, key, value) for key, value in attrs.items())
    return field(1, field(1, name) + field(2, op) + edges + described)


def constant(name: str, value: int) -> bytes:
    bits = (0x3F800000 + value).to_bytes(4, "little")  # Floats from 1 upwards.
    return node(name, "Const", dtype=FLOAT, value=field(8, b"\x08\x01\x12\x00" + field(4, bits)))


def total(names: list[str]) -> bytes:
    return node("y", "AddN", *names, T=FLOAT, N=b"\x18" + varint(len(names)))


# Each yields the parts of a GraphDef of about that many nodes, which computes "y" from "x".


def chain(size: int) -> Iterator[bytes]:
    names = ["x", *(f"n{i}" for i in range(size - 2)), "y"]
    for i in range(1, size):
        yield node(names[i], "AddV2", names[i - 1], "x", T=FLOAT)


def backwards_chain(size: int) -> Iterator[bytes]:
    return reversed(list(chain(size)))


def wide(size: int) -> Iterator[bytes]:
    for i in range(size // 3):
        yield constant(f"c{i}", i)
        yield node(f"m{i}", "Mul", "x", f"c{i}", T=FLOAT)
        yield node(f"t{i}", "Tanh", f"m{i}", T=FLOAT)
    yield total([f"t{i}" for i in range(size // 3)])


def variables(size: int) -> Iterator[bytes]:
    for i in range(size // 3):
        yield node(f"v{i}", "VarHandleOp", dtype=FLOAT, shape=field(7, b""))
        yield node(f"a{i}", "AssignVariableOp", f"v{i}", "x", dtype=FLOAT)
        yield node(f"r{i}", "ReadVariableOp", f"v{i}", f"^a{i}", dtype=FLOAT)
    yield total([f"r{i}" for i in range(size // 3)])


def calls(size: int) -> Iterator[bytes]:
    """Each function is called once, and has one node."""
    names = ["x", *(f"n{i}" for i in range(size // 2 - 1)), "y"]
    arguments = field(2, field(1, "a") + b"\x18\x01") + field(3, field(1, "b") + b"\x18\x01")
    body = field(3, field(1, "t") + field(2, "Tanh") + field(3, "a") + entry(5, "T", FLOAT))
    for i in range(1, len(names)):
        function = field(1, field(1, f"f{i}") + arguments) + body + entry(4, "b", "t:y:0")
        yield field(2, field(1, function))
        yield node(names[i], f"f{i}", names[i - 1])


GRAPHS: dict[str, Callable[[int], Iterator[bytes]]] = {
    "A chain": chain,
    "A chain, stored last node first": backwards_chain,
    "Wide: one input, one sum": wide,
    "Variables": variables,
    "A chain of calls": calls,
}


def write_model(folder: Path, parts: Iterator[bytes]) -> None:
    versions = field(4, b"\x08" + varint(1000))
    graph = node("x", "Placeholder", dtype=FLOAT) + b"".join(parts) + versions
    signature = entry(1, "x", field(1, "x:0")) + entry(2, "y", field(1, "y:0"))
    meta_graph = (
        field(1, field(4, "serve")) + field(2, graph) + entry(5, "serving_default", signature)
    )
    (folder / "saved_model.pb").write_bytes(field(2, meta_graph))


def first_answer(folder: Path) -> tuple[float, float]:
    """Returns seconds and bytes."""
    command = [sys.executable, "-S", "-c", LAUNCHER, str(COMMAND), "run", str(folder), "x=[0.5]"]
    seconds, peak = subprocess.check_output([*command, "--threads", "1"]).split()
    return float(seconds), float(peak)


def measure(rounds: int) -> str:
    """Returns Markdown, with the least of each figure's rounds."""
    table = HEADING
    for name, parts in GRAPHS.items():
        figures = []
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                write_model(Path(folder), parts(size))
                figures.append(min(first_answer(Path(folder)) for _ in range(rounds)))
        cells = [f"{rounded(seconds)} s, {rounded(peak / 1e6)} MB" for seconds, peak in figures]
        growth = [f"{large / small:.1f}x" for small, large in zip(*figures)]
        table += f"| {' | '.join([name, *cells, *growth])} |\n"
    return table
