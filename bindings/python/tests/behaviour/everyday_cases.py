"""Runs the expressions in everyday/*.txt, and summarises their results for comparison.

A line is one expression over the inputs below. `{a,b}` in it stands for one case with each word.
A final "# fails", "# eager" or "# no gradient" says what is compared.
everyday/expected.json holds what TensorFlow gives. To write it again:

    TENON_TEST_TENSORFLOW=1 python everyday_cases.py [tf.new_function ...]
"""

import contextlib
import hashlib
import inspect
import itertools
import json
import math
import re
import sys
from pathlib import Path

import numpy as np
from both import tf

FOLDER = Path(__file__).parent / "everyday"
NAMESPACES = (
    "audio bitwise debugging image io io.gfile linalg lookup lookup.experimental math nn "
    "quantization ragged random random.experimental sets signal sparse strings"
).split()
V1_NAMESPACES = (
    "debugging image initializers io linalg losses math nn random sparse strings".split()
)


def _floats(*shape, low=-1.0, high=1.0):
    steps = np.arange(1, math.prod(shape) + 1) ** 2 * 0.618034 + 0.1 * len(shape) + 0.37 * shape[0]
    return (low + (high - low) * (steps % 1)).reshape(shape).astype(np.float32)


def _field(number, *payloads):
    return b"".join(bytes([number << 3 | 2, len(each)]) + each for each in payloads)


def _feature(values):
    if isinstance(values[0], bytes):
        return _field(1, _field(1, *values))
    if isinstance(values[0], float):
        return _field(2, _field(1, np.float32(values).tobytes()))
    return _field(3, _field(1, bytes(values)))


def _entries(encode, features):
    return _field(1, *(_field(1, k.encode()) + _field(2, encode(v)) for k, v in features.items()))


def example(lists=None, **features):
    """A serialised Example, or with `lists` a SequenceExample."""
    steps = _entries(lambda rows: _field(1, *map(_feature, rows)), lists or {})
    return _field(1, _entries(_feature, features)) + (_field(2, steps) if lists else b"")


def _sparse(rows):
    dense = np.array(rows)
    return np.argwhere(dense), dense[dense != 0].tolist(), dense.shape


_SQUARE = _floats(2, 3, 3)
TENSORS = {
    "x": _floats(3, 4),
    "y": _floats(4, 3).T.copy(),
    "p": _floats(3, 4, low=0.1, high=0.9),
    "v": _floats(4),
    "t": _floats(2, 3, 4),
    "w": _floats(4, 5),
    "table": _floats(10, 2),
    "m": _SQUARE + 2 * np.eye(3, dtype=np.float32),
    "spd": _SQUARE @ _SQUARE.transpose(0, 2, 1) + np.eye(3, dtype=np.float32),
    "c": (_floats(3, 4) + 1j * _floats(4, 3).T).astype(np.complex64),
    "i": np.int32([[3, -7, 2, 0], [5, 5, -1, 9], [4, 1, 8, -6]]),
    "j": np.int32([2, 1, 3, 1]),
    "ids": np.int32([2, 0, 1]),
    "n": np.int32(2),
    "b": _floats(3, 4) > 0,
    "s": np.array([b" Hello wide world ", "héllo,a".encode(), b""], object),
    "seq": _floats(2, 9, 3),
    "img": _floats(2, 6, 7, 3, low=0.0),
    "pic": (_floats(8, 9, 3, low=0.0) * 255).astype(np.uint8),
    "vol": _floats(1, 4, 5, 4, 2),
    "k1": _floats(3, 3, 2),
    "k2": _floats(3, 2, 3, 2),
    "k3": _floats(2, 2, 2, 2, 3),
    "wave": _floats(2, 21),
    "boxes": np.float32([[0, 0, 0.6, 0.6], [0, 0.1, 0.6, 0.7], [0.5, 0.5, 1, 1], [0, 0, 1, 1]]),
    "examples": np.array(
        [
            example(a=[1, 2], f=[0.5], s=[b"u", b"v"], at=[3, 1]),
            example(a=[3, 4], s=[b"w"], at=[0]),
        ],
        object,
    ),
    "story": np.array(example({"f": [[1.0, 2.0], [3.0, 4.0]], "a": [[1], [2, 3]]}, a=[7]), object),
}
SPARSE = {
    "sp": _sparse([[1.5, 0, -2, 0], [0, 0, 0, 0], [0, 3, 0.5, 4]]),
    "sq": _sparse([[2.5, 1, 0, 0], [0, 0, -1, 0], [0, -3, 0, 1]]),
    "si": _sparse([[3, 9, 0, 0], [0, 0, 0, 0], [1, 3, 7, 0]]),
    "sw": _sparse([[0.5, 2, 0, 0], [0, 0, 0, 0], [1, -1, 3, 0]]),
}


def _expanded(line):
    parts = re.split(r"\{([\w,.]+)\}", line)
    choices = [part.split(",") if at % 2 else [part] for at, part in enumerate(parts)]
    return map("".join, itertools.product(*choices))


def cases(path):
    lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
    return [case for line in lines for case in _expanded(line)]


def _used(case, names):
    return [name for name in names if re.search(rf"(?<![\w.\"']){name}\b(?![=\"'])", case)]


def _evaluate(case, tensors):
    scope = {"tf": tf, "np": np, **tensors}
    if "v1" in case:
        scope["v1"] = tf.compat.v1
    scope |= {name: tf.SparseTensor(*SPARSE[name]) for name in _used(case, SPARSE)}
    if _used(case, ["rt"]):
        scope["rt"] = tf.ragged.constant([[1.0, 2.0, 3.0], [], [4.0, 5.0]])
    return eval(case, scope)


def _leaves(result):
    """The tensors and Python values in a result. What is an op in a graph is None eagerly."""
    flat = tf.nest.flatten(result, expand_composites=True)
    return [leaf for leaf in flat if leaf is not None and type(leaf).__name__ != "Operation"]


def _weights(size, phase=0):
    return np.cos(np.arange(size) * 1.7 + phase)


def _summary(leaf):
    """[type, values] or, for floats, [type, magnitude, numbers that sum the values up]."""
    if not tf.is_tensor(leaf):
        return ["python", str(getattr(leaf, "name", leaf))]
    array = np.asarray(leaf.numpy(), object if leaf.dtype == tf.string else None)
    kind = f"{leaf.dtype.name}{list(array.shape)}"
    if not (leaf.dtype.is_floating or leaf.dtype.is_complex):
        text = str(array.tolist())
        return [kind, text if len(text) < 70 else hashlib.sha1(text.encode()).hexdigest()[:10]]
    wide = array.astype(np.complex128 if leaf.dtype.is_complex else np.float64).ravel()
    numbers = np.nan_to_num(wide.view(np.float64), nan=11, posinf=13, neginf=-17)
    magnitude = np.linalg.norm(numbers)
    if numbers.size > 3:
        numbers = [numbers @ _weights(numbers.size, phase) for phase in (0, 1)] + [numbers.mean()]
    return [kind, *(float(f"{number:.6g}") for number in [magnitude, *numbers])]


def _failure(error):
    known = (tf.errors.InvalidArgumentError, ValueError, TypeError)
    return next((cls for cls in known if isinstance(error, cls)), type(error)).__name__


def _inputs(case):
    return {name: tf.constant(TENSORS[name]) for name in _used(case, TENSORS)}


def run_eagerly(case):
    """The results' summaries, or the error's class if the case is marked as one that fails."""
    tf.random.set_seed(7) if "random" in case or "dropout" in case or "init" in case else None
    try:
        return [_summary(leaf) for leaf in _leaves(_evaluate(case, _inputs(case)))]
    except Exception as error:
        if not case.endswith("# fails"):
            raise
        return _failure(error)


def gradients(case):
    """Summaries of the gradients of a weighted sum of the float results."""
    inputs = _inputs(case)
    sources = [each for each in inputs.values() if each.dtype.is_floating]
    if not sources or "#" in case or "random" in case or "dropout" in case:
        return []
    with tf.GradientTape() as tape:
        tape.watch(sources)
        leaves = _leaves(_evaluate(case, inputs))
    targets = [leaf for leaf in leaves if tf.is_tensor(leaf) and leaf.dtype.is_floating]
    if not targets:
        return []
    seeds = [
        tf.constant(_weights(math.prod(t.shape)).reshape(t.shape).astype(t.dtype.as_numpy_dtype))
        for t in targets
    ]
    found = tape.gradient(targets, sources, seeds, unconnected_gradients="zero")
    return [_summary(tf.convert_to_tensor(each)) for each in found]


def traced(case, knows):
    """Static shapes and summaries, in a function that knows "sizes", "ranks" or "nothing"."""
    inputs, shapes = _inputs(case), []
    known = {"sizes": lambda shape: shape, "ranks": lambda shape: [None] * len(shape)}
    specs = [
        tf.TensorSpec(known.get(knows, lambda _: None)(t.shape), t.dtype) for t in inputs.values()
    ]
    python_values = {}

    def body(*tensors):
        leaves = _leaves(_evaluate(case, dict(zip(inputs, tensors))))
        python_values.update({at: leaf for at, leaf in enumerate(leaves) if not tf.is_tensor(leaf)})
        leaves = [leaf for leaf in leaves if tf.is_tensor(leaf)]
        shapes[:] = [None if leaf.shape.rank is None else leaf.shape.as_list() for leaf in leaves]
        return leaves

    tf.random.set_seed(7) if "random" in case or "dropout" in case or "init" in case else None
    results = list(tf.function(body, input_signature=specs, autograph=False)(*inputs.values()))
    # TensorFlow infers a few shapes wrongly.
    shapes = [
        each if t.shape.is_compatible_with(each) else None for each, t in zip(shapes, results)
    ]
    for at, value in python_values.items():
        results.insert(at, value)
    return shapes, [_summary(leaf) for leaf in results]


def differences(found, wanted):
    """The summaries that disagree. Float32 sums may differ by rounding."""
    if isinstance(found, str) or isinstance(wanted, str) or len(found) != len(wanted):
        return [] if found == wanted else [(found, wanted)]

    def agree(ours, theirs):
        if ours[0] != theirs[0] or isinstance(theirs[1], str):
            return ours == theirs
        share = 1e-2 if "16[" in theirs[0] else 5e-5
        return np.allclose(ours[1:], theirs[1:], rtol=0, atol=share * theirs[1] + 2e-6)

    return [pair for pair in zip(found, wanted) if not agree(*pair)]


def signature(function):
    """The parameters and their defaults, in a form that is the same in both libraries."""

    def shown(value):
        if isinstance(value, list | tuple):
            return str(list(value))
        return str(getattr(value, "name", getattr(value, "__name__", repr(value))))

    parameters = inspect.signature(function).parameters.values()
    return ",".join(
        p.name + ("" if p.default is p.empty else "=" + shown(p.default)) for p in parameters
    )


def resolve(path):
    return eval(path, {"tf": tf, "v1": tf.compat.v1})


def _record(case):
    record = {"eager": run_eagerly(case)}
    if case.endswith(("# fails", "# eager")):
        return record
    with contextlib.suppress(LookupError):
        record["gradients"] = gradients(case)
    for knows in ("sizes", "ranks", "nothing"):
        try:
            record[knows], results = traced(case, knows)
        except Exception:
            continue  # TensorFlow needs to know more, so Tenon may too.
        if differences(results, record["eager"]):
            record[f"{knows} results"] = results
    return {key: value for key, value in record.items() if key != "gradients" or value}


def _write(name, table):
    lines = [f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in table.items()]
    (FOLDER / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(new_functions=(), known=None):
    """Writes what TensorFlow gives for each case that is not `known`, and the signatures."""
    known, records = known or {}, {}
    for case in (case for path in sorted(FOLDER.glob("*.txt")) for case in cases(path)):
        try:
            records[case] = known.get(case) or _record(case)
        except Exception as error:
            print(f"{case}: {error!r:.200}")
    _write("expected.json", records)
    paths = sorted({*json.loads((FOLDER / "signatures.json").read_text()), *new_functions})
    _write("signatures.json", {path: signature(resolve(path)) for path in paths})


if __name__ == "__main__":
    record(sys.argv[1:])
