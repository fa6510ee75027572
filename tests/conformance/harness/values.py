"""Dtypes, their groups, and makers of arrays."""

import linecache
import math
import sys
import zlib

import ml_dtypes
import numpy as np

float16, float32, float64 = map(np.dtype, ("float16", "float32", "float64"))
bfloat16 = np.dtype(ml_dtypes.bfloat16)
complex64, complex128 = map(np.dtype, ("complex64", "complex128"))
int8, int16, int32, int64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(np.dtype, ("uint8", "uint16", "uint32", "uint64"))
bool_, string = np.dtype(bool), np.dtype(object)
qint8, quint8, qint16, quint16, qint32 = (
    np.dtype([("q" + base.name, base)]) for base in (int8, uint8, int16, uint16, int32)
)

FLOATS = [float32, float64]
HALVES = [float16, bfloat16]
COMPLEXES = [complex64, complex128]
INDICES = [int32, int64]
SIGNED = [int8, int16, int32, int64]
UNSIGNED = [uint8, uint16, uint32, uint64]
INTEGERS = SIGNED + UNSIGNED
REALS = FLOATS + HALVES + INTEGERS
NUMERIC = REALS + COMPLEXES
ALL = [*NUMERIC, bool_, string]

nan, inf = math.nan, math.inf
SPECIALS = [0.0, -0.0, 1.0, -1.0, inf, -inf, nan]

draws_for_case = []  # Emptied by each case, so that adding one leaves the others' values alone.


def array(values, dtype):
    """`values` as an array of any dtype. Text is encoded as UTF-8, and numbers become digits."""
    dtype = string if dtype in ("string", str, bytes) else np.dtype(dtype)
    if dtype.names:
        return np.asarray(values, dtype[0]).view(dtype)
    if dtype != string:
        return values.astype(dtype) if isinstance(values, np.ndarray) else np.array(values, dtype)
    items = np.array(values, object)
    flat = np.empty(items.size, object)
    flat[:] = [bytes(x) if isinstance(x, bytes) else str(x).encode() for x in items.flat]
    return flat.reshape(items.shape)


def f32(values):
    return array(values, float32)


def f64(values):
    return array(values, float64)


def i32(values):
    return array(values, int32)


def i64(values):
    return array(values, int64)


def strings(values):
    return array(values, string)


def iota(shape, dtype=float32):
    """0, 1, 2, ... in row-major order."""
    return array(np.arange(np.prod(shape, dtype=int)).reshape(shape), dtype)


def rand(shape=(), dtype=float32, low=None, high=None):
    """Values in [low, high): by default [-2, 2) for floats, [-9, 10) or [0, 10) for integers.

    The seed is the text of the calling line, so values stay the same from run to run.
    """
    caller = sys._getframe(1)
    line = linecache.getline(caller.f_code.co_filename, caller.f_lineno).strip()
    rng = np.random.default_rng([zlib.crc32(line.encode()), len(draws_for_case)])
    draws_for_case.append(line)
    dtype = array([], dtype).dtype
    if dtype == bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype == string:  # On both sides of the 22 bytes that a string cell holds inline.
        lengths = rng.integers(low or 0, high or 30, np.prod(shape, dtype=int))
        words = [rng.integers(97, 123, length, dtype=uint8).tobytes() for length in lengths]
        return strings(words).reshape(shape)
    if dtype in INTEGERS:
        low = (0 if dtype in UNSIGNED else -9) if low is None else low
        return np.asarray(rng.integers(low, 10 if high is None else high, shape, dtype=dtype))
    bounds = (-2 if low is None else low, 2 if high is None else high)
    values = rng.uniform(*bounds, shape)
    if dtype in COMPLEXES:
        values = values + 1j * rng.uniform(*bounds, shape)
    return np.asarray(values).astype(dtype)
