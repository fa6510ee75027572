"""Random tensors that depend only on a seed of two integers, or on a Generator's state."""

import enum
import secrets
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.context import init_scope
from tenon._core.convert import convert_to_tensor
from tenon._core.module import Module
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._ops.array import stack
from tenon._ops.base import DTypeLike, Name, TensorLike, op_scope
from tenon._ops.casting import bitcast, cast
from tenon._ops.creation import shape_tensor, zeros


class Algorithm(enum.Enum):
    """The generators of random bits. The CPU runs PHILOX, which AUTO_SELECT also chooses."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def _algorithm(alg: Any) -> int:
    if isinstance(alg, str):
        names = {each.name.replace("_", ""): each for each in Algorithm}
        alg = names.get(alg.strip().upper().replace("_", "").replace("-", ""), alg)
    return Algorithm(alg).value


def _key_and_counter(seed: TensorLike, alg: Any) -> dict[str, Any]:
    key, counter = raw_ops.StatelessRandomGetKeyCounter(seed=seed)
    return {"key": key, "counter": counter, "alg": _algorithm(alg)}


def _uniform(
    shape: Any, source: dict[str, Any], low: Any, high: Any, dtype: Any, name: Name
) -> Tensor:
    if dtype.is_integer and low is None:
        return raw_ops.StatelessRandomUniformFullIntV2(
            shape=shape, dtype=dtype, name=name, **source
        )
    low = convert_to_tensor(low, dtype, name="min")
    high = convert_to_tensor(1 if high is None else high, dtype, name="max")
    if dtype.is_integer:
        return raw_ops.StatelessRandomUniformIntV2(
            shape=shape, minval=low, maxval=high, name=name, **source
        )
    unit = raw_ops.StatelessRandomUniformV2(shape=shape, dtype=dtype, **source)
    return raw_ops.AddV2(x=unit * (high - low), y=low, name=name)


def _uniform_dtype(dtype: DTypeLike, minval: Any, maxval: Any) -> dtypes.DType:
    dtype = dtypes.as_dtype(dtype)
    if not (dtype.is_floating or (dtype.is_integer and dtype.size >= 4)):
        raise ValueError(f"dtype must be a float or an integer of 32 or 64 bits, not {dtype!r}")
    if dtype.is_integer and (minval is None) != (maxval is None):
        raise ValueError("for integers, give both minval and maxval, or make both None")
    if dtype.is_unsigned and minval is not None:
        raise ValueError("unsigned integers take no minval and maxval")
    return dtypes.as_dtype(dtype)


def _normal(
    op: Any, shape: Any, source: Any, mean: Any, stddev: Any, dtype: Any, name: Name
) -> Tensor:
    standard = op(shape=shape, dtype=dtype, **source)
    scaled = standard * convert_to_tensor(stddev, dtype, name="stddev")
    return raw_ops.AddV2(x=scaled, y=convert_to_tensor(mean, dtype, name="mean"), name=name)


def stateless_uniform(
    shape: TensorLike,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Draws evenly from [minval, maxval). Integers with both None span their whole range."""
    dtype = _uniform_dtype(dtype, minval, maxval)
    with op_scope(name, "stateless_random_uniform") as name:
        source = _key_and_counter(seed, alg)
        return _uniform(shape_tensor(shape), source, minval, maxval, dtype, name)


def stateless_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Draws from a normal distribution."""
    with op_scope(name, "stateless_random_normal") as name:
        op, source = raw_ops.StatelessRandomNormalV2, _key_and_counter(seed, alg)
        return _normal(op, shape_tensor(shape), source, mean, stddev, dtype, name)


def stateless_truncated_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Draws from a normal distribution, again when more than two deviations from the mean."""
    with op_scope(name, "stateless_truncated_normal") as name:
        op, source = raw_ops.StatelessTruncatedNormalV2, _key_and_counter(seed, alg)
        return _normal(op, shape_tensor(shape), source, mean, stddev, dtype, name)


def stateless_categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    dtype: DTypeLike = dtypes.int64,
    name: Name = None,
) -> Tensor:
    """Draws `num_samples` classes for each row of unnormalised log-probabilities."""
    return raw_ops.StatelessMultinomial(
        logits=logits, num_samples=num_samples, seed=seed, output_dtype=dtype, name=name
    )


def split(seed: TensorLike, num: TensorLike = 2, alg: Any = "auto_select") -> Tensor:
    """`num` independent seeds, as the rows of a matrix."""
    seed = convert_to_tensor(seed)
    return stateless_uniform([num, 2], seed, None, None, seed.dtype, alg=alg)


def fold_in(seed: TensorLike, data: TensorLike, alg: Any = "auto_select") -> Tensor:
    """A new seed that depends on `seed` and on the integer `data`."""
    data = convert_to_tensor(data)
    return stack([stateless_uniform((), seed, None, None, data.dtype, alg=alg), data])


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """A Generator's state, a 128-bit counter and then a key, from one integer or up to three."""
    if _algorithm(alg) == Algorithm.THREEFRY.value:
        raise ValueError("the CPU has no THREEFRY generator")
    if isinstance(seed, int):
        seed = [seed >> shift for shift in (0, 64, 128)]
    words = [int(word) % 2**64 for word in seed][:3]
    return convert_to_tensor(np.array([0] * (3 - len(words)) + words, np.uint64).view(np.int64))


class Generator(Module):
    """A stream of random numbers whose position is a variable, so that checkpoints keep it."""

    def __init__(
        self, copy_from: "Generator | None" = None, state: Any = None, alg: Any = None
    ) -> None:
        super().__init__()
        if copy_from is not None:
            state, alg = copy_from.state, copy_from.algorithm
        if state is None or alg is None:
            raise ValueError("give copy_from, or both state and alg")
        self._alg = _algorithm(alg)
        if isinstance(state, list | tuple):
            state = np.array([int(word) % 2**64 for word in state], np.uint64).view(np.int64)
        if copy_from is not None or not isinstance(state, Variable):
            initial = convert_to_tensor(state, dtypes.int64)
            state = Variable(initial, trainable=False, name="StateVar")
        state.shape.assert_is_compatible_with([3])
        self._state_var: Variable = state

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> "Generator":
        """A generator with the given state."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> "Generator":
        """A generator whose state is made from `seed`."""
        alg = Algorithm.PHILOX if alg is None else alg
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> "Generator":
        """A generator seeded by the operating system."""
        return cls.from_seed(secrets.randbits(192), alg)

    @property
    def state(self) -> Variable:
        """The variable that holds the counter and the key."""
        return self._state_var

    @property
    def algorithm(self) -> int:
        """The value of the `Algorithm`."""
        return self._alg

    @property
    def key(self) -> Tensor:
        """The part of the state that drawing does not change."""
        return convert_to_tensor(self._state_var)[-1]

    def reset(self, state: TensorLike) -> None:
        """Replaces the state."""
        self._state_var.assign(state)

    def reset_from_seed(self, seed: Any) -> None:
        """Returns to the state of `from_seed(seed)`."""
        self.reset(create_rng_state(seed, self._alg))

    def skip(self, delta: TensorLike) -> Tensor:
        """Moves past `delta` numbers, and gives the state from before."""
        return raw_ops.RngReadAndSkip(
            resource=self._state_var.handle, alg=self._alg, delta=cast(delta, dtypes.uint64)
        )

    def _take(self, shape: Tensor) -> dict[str, Any]:
        state = bitcast(self.skip(raw_ops.Prod(input=shape, axis=0)), dtypes.uint64)
        return {"key": state[2:], "counter": state[:2], "alg": self._alg}

    def normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: DTypeLike = dtypes.float32,
        name: Name = None,
    ) -> Tensor:
        """Draws from a normal distribution."""
        op, shape = raw_ops.StatelessRandomNormalV2, shape_tensor(shape)
        return _normal(op, shape, self._take(shape), mean, stddev, dtype, name)

    def truncated_normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: DTypeLike = dtypes.float32,
        name: Name = None,
    ) -> Tensor:
        """Draws from a normal distribution, again when more than two deviations from the mean."""
        op, shape = raw_ops.StatelessTruncatedNormalV2, shape_tensor(shape)
        return _normal(op, shape, self._take(shape), mean, stddev, dtype, name)

    def uniform(
        self,
        shape: TensorLike,
        minval: TensorLike = 0,
        maxval: TensorLike = None,
        dtype: DTypeLike = dtypes.float32,
        name: Name = None,
    ) -> Tensor:
        """Draws evenly from [minval, maxval)."""
        dtype, shape = _uniform_dtype(dtype, minval, maxval), shape_tensor(shape)
        return _uniform(shape, self._take(shape), minval, maxval, dtype, name)

    def uniform_full_int(
        self, shape: TensorLike, dtype: DTypeLike = dtypes.uint64, name: Name = None
    ) -> Tensor:
        """Draws evenly from all the integers of `dtype`."""
        return self.uniform(shape, None, None, dtype, name)

    def make_seeds(self, count: int = 1) -> Tensor:
        """`count` seeds for the stateless functions, as the columns of a matrix."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return stack([keys, zeros([count], dtypes.int64)])

    def split(self, count: int = 1) -> list["Generator"]:
        """`count` new generators, independent of this one and of each other."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return [Generator(state=stack([0, 0, keys[at]]), alg=self._alg) for at in range(count)]


_global_generator: Generator | None = None


def get_global_generator() -> Generator:
    """The process's shared Generator, which starts from an unpredictable state."""
    global _global_generator
    if _global_generator is None:
        with init_scope():
            _global_generator = Generator.from_non_deterministic_state()
    return _global_generator


def set_global_generator(generator: Generator) -> None:
    """Replaces the shared Generator."""
    global _global_generator
    _global_generator = generator


def stateless_shuffle(
    value: TensorLike, seed: TensorLike, alg: Any = "auto_select", name: Name = None
) -> Tensor:
    """The slices along the first axis in an order that depends on `seed` alone."""
    return raw_ops.StatelessShuffle(value=value, name=name, **_key_and_counter(seed, alg))
