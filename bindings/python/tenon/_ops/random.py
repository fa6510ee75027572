"""Random tensors. Equal seeds give the same streams as in TensorFlow."""

import itertools
import random
import weakref
from collections.abc import Iterator
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.base import DTypeLike, Name, TensorLike, op_scope
from tenon._ops.creation import shape_tensor

_DEFAULT_GLOBAL_SEED = 87654321
_MAX_SEED = 2**31 - 1

# Gives each eager op without a seed of its own the next one, once there is a global seed.
_op_seeds = random.Random()
# In a graph, such ops are numbered from zero instead.
_graph_op_seeds: weakref.WeakKeyDictionary[Any, Iterator[int]] = weakref.WeakKeyDictionary()


def set_seed(seed: int | None) -> None:
    """Sets the seed of eager execution and restarts its streams, or sets the present graph's."""
    graph = context.current_graph()
    if graph is not None:
        graph.seed = seed
        return
    seed = None if seed is None else int(seed)
    context.set_global_seed(seed)
    _op_seeds.seed(seed)


def get_seed(op_seed: int | None) -> tuple[int, int] | tuple[None, None]:
    """The two seeds of a random op, made from the global seed and the op's own."""
    graph: Any = context.current_graph()
    global_seed = context.global_seed() if graph is None else graph.seed
    if global_seed is None:
        if op_seed is None:
            return None, None
        global_seed = _DEFAULT_GLOBAL_SEED
    elif op_seed is None:
        if graph is None:
            op_seed = _op_seeds.randint(0, _MAX_SEED)
        else:
            op_seed = next(_graph_op_seeds.setdefault(graph, itertools.count()))
    assert op_seed is not None
    seeds = int(global_seed) % _MAX_SEED, int(op_seed) % _MAX_SEED
    # To an op, two zeros mean that there is no seed.
    return (0, _MAX_SEED) if seeds == (0, 0) else seeds


def seed_attrs(op_seed: int | None) -> dict[str, Any]:
    first, second = get_seed(op_seed)
    return {"seed": first or 0, "seed2": second or 0}


def _normal(
    op: Any, shape: Any, mean: Any, stddev: Any, dtype: Any, seed: Any, name: Name
) -> Tensor:
    shape = shape_tensor(shape, "shape")
    mean = convert_to_tensor(mean, dtype, name="mean")
    stddev = convert_to_tensor(stddev, dtype, name="stddev")
    standard = op(shape=shape, dtype=dtype, **seed_attrs(seed))
    return raw_ops.AddV2(x=standard * stddev, y=mean, name=name)


def normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    """Draws from a normal distribution."""
    with op_scope(name, "random_normal") as name:
        return _normal(raw_ops.RandomStandardNormal, shape, mean, stddev, dtype, seed, name)


def truncated_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    """Draws from a normal distribution, again when more than two deviations from the mean."""
    with op_scope(name, "truncated_normal") as name:
        return _normal(raw_ops.TruncatedNormal, shape, mean, stddev, dtype, seed, name)


def uniform(
    shape: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    """Draws evenly from [minval, maxval). `maxval` is 1 by default, and integers need one."""
    dtype = dtypes.as_dtype(dtype)
    if not (dtype.is_floating or dtype in (dtypes.int32, dtypes.int64)):
        raise ValueError(f"dtype must be a float, int32 or int64, not {dtype!r}")
    if maxval is None:
        if dtype.is_integer:
            raise ValueError("integers need a maxval")
        maxval = 1
    with op_scope(name, "random_uniform") as name:
        shape = shape_tensor(shape, "shape")
        from_zero = type(minval) is int and minval == 0
        to_one = type(maxval) is int and maxval == 1
        if dtype.is_integer or not (from_zero and to_one):
            minval = convert_to_tensor(minval, dtype, name="min")
            maxval = convert_to_tensor(maxval, dtype, name="max")
        if dtype.is_integer:
            return raw_ops.RandomUniformInt(
                shape=shape, minval=minval, maxval=maxval, name=name, **seed_attrs(seed)
            )
        unit = raw_ops.RandomUniform(shape=shape, dtype=dtype, **seed_attrs(seed))
        if from_zero:
            return unit if to_one else unit * maxval
        return raw_ops.AddV2(x=unit * (maxval - minval), y=minval, name=name)


def shuffle(value: TensorLike, seed: int | None = None, name: Name = None) -> Tensor:
    """The slices along the first axis in a random order."""
    return raw_ops.RandomShuffle(value=value, name=name, **seed_attrs(seed))


def categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    dtype: DTypeLike = None,
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    """Draws `num_samples` classes for each row of unnormalised log-probabilities."""
    dtype = dtypes.as_dtype(dtypes.int64 if dtype is None else dtype)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"dtype must be int32 or int64, not {dtype!r}")
    with op_scope(name, "categorical"):
        logits = convert_to_tensor(logits, name="logits")
        return raw_ops.Multinomial(
            logits=logits, num_samples=num_samples, output_dtype=dtype, **seed_attrs(seed)
        )
