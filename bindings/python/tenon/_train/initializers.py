"""Initializers: callables that make a variable's first value from its shape and dtype."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import constant, to_eager
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._ops import creation, linalg, random
from tenon._ops.base import DTypeLike, one_of
from tenon._ops.stateless_random import stateless_normal, stateless_uniform

# The deviation of a standard normal distribution that is cut off at -2 and 2.
_TRUNCATED_STDDEV = 0.87962566103423978


class PartitionInfo(NamedTuple):
    """Where the part that is being initialised lies in the whole variable."""

    full_shape: list[int]
    var_offset: list[int]


def _float_dtype(dtype: DTypeLike) -> dtypes.DType:
    checked = dtypes.as_dtype(dtype)
    if not checked.is_floating:
        raise ValueError(f"this initializer needs a float dtype, not {checked!r}")
    return checked


def _sizes(shape: Any) -> list[int]:
    return [int(size) for size in TensorShape(shape).as_list()]  # type: ignore[arg-type,unused-ignore]


class Initializer:
    """Makes a tensor of a given shape and dtype. Its constructor's arguments are attributes."""

    dtype: dtypes.DType = dtypes.float32

    def __call__(
        self, shape: Any, dtype: DTypeLike = None, partition_info: PartitionInfo | None = None
    ) -> Tensor:
        """Makes a value, in the initializer's own dtype by default."""
        dtype = self.dtype if dtype is None else dtypes.as_dtype(dtype)
        whole = shape if partition_info is None else partition_info.full_shape
        return self._make(shape, dtype, whole)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `from_config` makes a like initializer."""
        config = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        return {name: each.name if name == "dtype" else each for name, each in config.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Makes an initializer from the result of `get_config`."""
        return cls(**config)


class Zeros(Initializer):
    """All zeros."""

    def __init__(self, dtype: DTypeLike = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        return creation.zeros(shape, dtype)


class Ones(Initializer):
    """All ones."""

    def __init__(self, dtype: DTypeLike = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        return creation.ones(shape, dtype)


class Constant(Initializer):
    """The given values in row-major order, or one value everywhere."""

    def __init__(
        self, value: Any = 0, dtype: DTypeLike = dtypes.float32, verify_shape: bool = False
    ) -> None:
        if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
            raise TypeError(
                f"value must be a scalar, a list or an array, not {type(value).__name__}"
            )
        self.value: Any = value
        self.dtype, self.verify_shape = dtypes.as_dtype(dtype), verify_shape

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        sizes, given = _sizes(shape), np.shape(self.value)
        if self.verify_shape and list(given) != sizes:
            raise TypeError(f"the value has shape {given}, not {tuple(sizes)}")
        if not given:
            return creation.fill(sizes, constant(self.value, dtype))
        if np.size(self.value) > math.prod(sizes) and not context.executing_eagerly():
            raise ValueError(f"{np.size(self.value)} values are too many for {tuple(sizes)}")
        return constant(self.value, dtype, sizes)


class RandomUniform(Initializer):
    """Draws evenly from [minval, maxval)."""

    def __init__(
        self,
        minval: Any = 0.0,
        maxval: Any = None,
        seed: int | None = None,
        dtype: DTypeLike = dtypes.float32,
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        low = 0 if dtype.is_integer and self.minval == 0 else self.minval
        return random.uniform(shape, low, self.maxval, dtype, self.seed)


class RandomNormal(Initializer):
    """Draws from a normal distribution."""

    def __init__(
        self,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        seed: int | None = None,
        dtype: DTypeLike = dtypes.float32,
    ) -> None:
        self.mean, self.stddev, self.seed, self.dtype = mean, stddev, seed, _float_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        return random.normal(shape, self.mean, self.stddev, _float_dtype(dtype), self.seed)


class TruncatedNormal(RandomNormal):
    """Draws from a normal distribution, within two deviations of the mean."""

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class UniformUnitScaling(Initializer):
    """Draws evenly from a range that lets a linear layer keep its input's variance."""

    def __init__(
        self, factor: float = 1.0, seed: int | None = None, dtype: DTypeLike = dtypes.float32
    ) -> None:
        self.factor, self.seed, self.dtype = factor, seed, _float_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        limit = math.sqrt(3 / max(1, math.prod(_sizes(whole_shape)[:-1]))) * self.factor
        return random.uniform(shape, -limit, limit, dtype, self.seed)


def _fans(sizes: Sequence[int]) -> tuple[int, int]:
    if len(sizes) < 2:
        return math.prod(sizes), math.prod(sizes)
    window = math.prod(sizes[:-2])
    return sizes[-2] * window, sizes[-1] * window


class VarianceScaling(Initializer):
    """Draws with variance `scale` over the number of inputs, of outputs, or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: DTypeLike = dtypes.float32,
    ) -> None:
        if scale <= 0:
            raise ValueError(f"scale is {scale}, but must be positive")
        distribution = distribution.lower()
        one_of("mode", mode, ("fan_in", "fan_out", "fan_avg"))
        choices = ("normal", "uniform", "truncated_normal", "untruncated_normal")
        one_of("distribution", distribution, choices)
        self.scale, self.mode, self.distribution = scale, mode, distribution
        self.seed, self.dtype = seed, _float_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        inputs, outputs = _fans(_sizes(whole_shape))
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        variance = self.scale / max(1.0, fan)
        if self.distribution == "uniform":
            limit = math.sqrt(3.0 * variance)
            return random.uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        stddev = math.sqrt(variance) / _TRUNCATED_STDDEV
        return random.truncated_normal(shape, 0.0, stddev, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    """Draws evenly, with variance 2 over the number of inputs and outputs."""

    def __init__(self, seed: int | None = None, dtype: DTypeLike = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    """Draws from a truncated normal, with variance 2 over the number of inputs and outputs."""

    def __init__(self, seed: int | None = None, dtype: DTypeLike = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


def he_normal(seed: int | None = None) -> VarianceScaling:
    """Draws from a truncated normal, with variance 2 over the number of inputs."""
    return VarianceScaling(2.0, seed=seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    """Draws evenly, with variance 2 over the number of inputs."""
    return VarianceScaling(2.0, distribution="uniform", seed=seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    """Draws from a truncated normal, with variance 1 over the number of inputs."""
    return VarianceScaling(seed=seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    """Draws evenly, with variance 1 over the number of inputs."""
    return VarianceScaling(distribution="uniform", seed=seed)


class Orthogonal(Initializer):
    """A random orthogonal matrix times `gain`. All axes but the last count as its rows."""

    def __init__(
        self, gain: float = 1.0, seed: int | None = None, dtype: DTypeLike = dtypes.float32
    ) -> None:
        self.gain, self.seed, self.dtype = gain, seed, _float_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) < 2:
            raise ValueError(f"an orthogonal value needs two axes or more, not the shape {sizes}")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        tall = [max(rows, columns), min(rows, columns)]
        q, r = linalg.qr(random.normal(tall, dtype=dtype, seed=self.seed))
        # The factorisation fixes the signs, which would bias the draw.
        q *= raw_ops.Sign(x=linalg.diag_part(r))
        q = linalg.matrix_transpose(q) if rows < columns else q
        return raw_ops.Reshape(tensor=q, shape=sizes) * self.gain


class Identity(Initializer):
    """The identity matrix times `gain`."""

    def __init__(self, gain: float = 1.0, dtype: DTypeLike = dtypes.float32) -> None:
        self.gain, self.dtype = gain, _float_dtype(dtype)

    def __call__(
        self, shape: Any, dtype: DTypeLike = None, partition_info: PartitionInfo | None = None
    ) -> Tensor:
        """Makes the matrix, or the given part of it."""
        sizes = _sizes(shape)
        if len(sizes) != 2:
            raise ValueError(f"an identity value must be a matrix, not of shape {sizes}")
        row, column = (0, 0) if partition_info is None else partition_info.var_offset
        matrix = np.eye(sizes[0], sizes[1], row - column) * self.gain
        return constant(matrix, self.dtype if dtype is None else dtype)


# The top level's initializers, which take no dtype, and with a seed always give the same value.


class zeros_initializer(Zeros):
    """All zeros."""

    def __init__(self) -> None:
        super().__init__()


class ones_initializer(Ones):
    """All ones."""

    def __init__(self) -> None:
        super().__init__()


class constant_initializer(Constant):
    """One value everywhere, or exactly as many values as the shape holds."""

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        super().__init__(value)
        self.support_partition = support_partition
        self.dtype = to_eager(value).dtype

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        if np.size(self.value) not in (1, math.prod(_sizes(shape))):
            raise TypeError(f"{np.size(self.value)} values do not fit the shape {shape}")
        return super()._make(shape, dtype, whole_shape)


class random_uniform_initializer(RandomUniform):
    """Draws evenly from [minval, maxval)."""

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        super().__init__(minval, maxval, seed)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        if self.seed is None:
            return super()._make(shape, dtype, whole_shape)
        return stateless_uniform(shape, [self.seed, 0], self.minval, self.maxval, dtype)


class random_normal_initializer(RandomNormal):
    """Draws from a normal distribution."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        super().__init__(mean, stddev, seed)

    def _make(self, shape: Any, dtype: dtypes.DType, whole_shape: Any) -> Tensor:
        if self.seed is None:
            return super()._make(shape, dtype, whole_shape)
        return stateless_normal(shape, [self.seed, 0], self.mean, self.stddev, _float_dtype(dtype))
