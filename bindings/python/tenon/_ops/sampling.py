"""Drawing candidate classes, so that a loss need not look at all of them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._ops import array, creation, gfile, indexing, random, reductions
from tenon._ops.base import Name, TensorLike, loop, op_scope, with_shape
from tenon._ops.casting import cast
from tenon.errors import InvalidArgumentError


class Candidates(NamedTuple):
    """The classes that were drawn, and how often a draw is expected to hold each class."""

    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


def _sample(
    draw: Callable[[TensorLike], Tensor],
    probability: Callable[[Tensor], Tensor],
    true_classes: TensorLike,
    num_true: int,
    count: int,
    unique: bool,
    available: int,
) -> Candidates:
    """`draw(n)` gives n int64 classes, and `probability` the float64 chance of each class."""
    if unique and count > available:
        raise InvalidArgumentError(None, None, f"{available} classes have no {count} distinct ones")
    true_classes = array.ensure_shape(
        convert_to_tensor(true_classes, dtypes.int64), [None, num_true]
    )
    # Distinct classes are the first ones of a longer run, which is redrawn if it has too few.
    drawn = draw(4 * count + 64 if unique else count)
    tries = convert_to_tensor(count, dtypes.float64)
    if unique:
        (drawn,) = loop(
            lambda some: array.size(indexing.unique(some).y) < count,
            lambda some: (draw(2 * array.size(some)),),
            (drawn,),
            shape_invariants=(TensorShape([None]),),
        )
        distinct, places = indexing.unique(drawn)
        drawn = distinct[:count]
        tries = cast(reductions.argmax(raw_ops.Equal(x=places, y=count - 1)) + 1, dtypes.float64)

    def expected(classes: Tensor) -> Tensor:
        chance = probability(classes)
        at_least_once = -raw_ops.Expm1(x=tries * raw_ops.Log1p(x=-chance))
        return cast(indexing.where(tries > count, at_least_once, chance * count), dtypes.float32)

    drawn = with_shape(drawn, [count])
    return Candidates(drawn, expected(true_classes), expected(drawn))


def uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: Name = None,
) -> Candidates:
    """Draws evenly from the classes below `range_max`."""
    seeds = random.seed_attrs(seed)

    def draw(count: TensorLike) -> Tensor:
        limit = convert_to_tensor(range_max, dtypes.int64)
        return raw_ops.RandomUniformInt(shape=[count], minval=0, maxval=limit, **seeds)

    def probability(classes: Tensor) -> Tensor:
        return creation.ones_like(classes, dtypes.float64) / range_max

    with op_scope(name, "UniformCandidateSampler"):
        return _sample(draw, probability, true_classes, num_true, num_sampled, unique, range_max)


def log_uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: Name = None,
) -> Candidates:
    """Draws by Zipf's law, which suits classes that are sorted by falling frequency."""
    seeds, span = random.seed_attrs(seed), math.log1p(range_max)

    def draw(count: TensorLike) -> Tensor:
        unit = raw_ops.RandomUniform(shape=[count], dtype=dtypes.float64, **seeds)
        return (cast(raw_ops.Exp(x=unit * span), dtypes.int64) - 1) % range_max

    def probability(classes: Tensor) -> Tensor:
        return raw_ops.Log1p(x=1 / (cast(classes, dtypes.float64) + 1)) / span

    with op_scope(name, "LogUniformCandidateSampler"):
        return _sample(draw, probability, true_classes, num_true, num_sampled, unique, range_max)


def fixed_unigram_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int | None = None,
    name: Name = None,
) -> Candidates:
    """Draws in proportion to counts raised to `distortion`.

    The counts are `unigrams`, or the last comma-separated field of each line of `vocab_file`.
    """
    if bool(vocab_file) == bool(len(unigrams)):
        raise InvalidArgumentError(None, None, "give either vocab_file or unigrams")
    if vocab_file:
        with gfile.GFile(vocab_file) as file:
            unigrams = [float(line.rpartition(",")[2]) for line in file if line.strip()]
    weights = np.r_[np.zeros(num_reserved_ids), np.array(unigrams, float) ** distortion]
    weights = weights[shard::num_shards]
    if len(weights) != range_max:
        raise InvalidArgumentError(None, None, f"there are {len(weights)} counts, not {range_max}")
    seeds, bounds = random.seed_attrs(seed), np.cumsum(weights)

    def draw(count: TensorLike) -> Tensor:
        unit = raw_ops.RandomUniform(shape=[count], dtype=dtypes.float64, **seeds)
        return indexing.searchsorted(bounds / bounds[-1], unit, "right", dtypes.int64)

    def probability(classes: Tensor) -> Tensor:
        return indexing.gather(weights / bounds[-1], classes)

    with op_scope(name, "FixedUnigramCandidateSampler"):
        available = int(np.count_nonzero(weights))
        return _sample(draw, probability, true_classes, num_true, num_sampled, unique, available)


def all_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int | None = None,
    name: Name = None,
) -> Candidates:
    """Gives each of the first `num_sampled` classes once."""
    with op_scope(name, "AllCandidateSampler"):
        classes = creation.range(num_sampled, dtype=dtypes.int64)
        counts = (creation.ones_like(each, dtypes.float32) for each in (true_classes, classes))
        return Candidates(classes, *counts)


class AccidentalHits(NamedTuple):
    """Each example and candidate that are the same class, and what to add to that logit."""

    indices: Tensor
    ids: Tensor
    weights: Tensor


def compute_accidental_hits(
    true_classes: TensorLike,
    sampled_candidates: TensorLike,
    num_true: int,
    seed: int | None = None,
    name: Name = None,
) -> AccidentalHits:
    """Finds the candidates that are among an example's true classes."""
    with op_scope(name, "ComputeAccidentalHits"):
        true_classes = convert_to_tensor(true_classes, dtypes.int64)
        hits = indexing.where(raw_ops.Equal(x=true_classes[..., None], y=sampled_candidates))
        weights = creation.ones_like(hits[:, 0], dtypes.float32) * dtypes.float32.min
        return AccidentalHits(cast(hits[:, 0], dtypes.int32), hits[:, 2], weights)
