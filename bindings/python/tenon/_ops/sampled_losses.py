"""Losses over many classes that compute the logits of only the true ones and a sample."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import array, creation, embedding, indexing, losses, products, sampling
from tenon._ops.base import Name, TensorLike, op_scope
from tenon._ops.casting import cast
from tenon._ops.reductions import reduce_any, reduce_sum


def sampled_loss(
    is_softmax: bool,
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
    name: Name,
    partition_strategy: str = "div",
    seed: int | None = None,
) -> Tensor:
    """Either of the two losses, with either partition strategy."""
    with op_scope(name, "sampled_loss"):
        x, labels = (
            convert_to_tensor(inputs),
            array.reshape(cast(labels, dtypes.int64), [-1, num_true]),
        )
        if sampled_values is None:
            sampled_values = sampling.log_uniform_candidate_sampler(
                labels, num_true, num_sampled, True, num_classes, seed
            )
        sampled, *counts = (raw_ops.StopGradient(input=each) for each in sampled_values)
        sampled = cast(sampled, dtypes.int64)

        def rows(params: Any, ids: Tensor) -> Tensor:
            return cast(embedding.lookup(params, ids, partition_strategy, None, None), x.dtype)

        true = reduce_sum(rows(weights, labels) * x[:, None], -1) + rows(biases, labels)
        other = products.matmul(x, rows(weights, sampled), transpose_b=True) + rows(biases, sampled)
        if remove_accidental_hits:
            hits = reduce_any(raw_ops.Equal(x=labels[..., None], y=sampled), 1)
            other = indexing.where(hits, float(x.dtype.min) / 2, other)
        # A class that is drawn more often must earn a higher logit to count as much.
        parts = [
            each - raw_ops.Log(x=cast(count, x.dtype)) for each, count in zip((true, other), counts)
        ]
        logits = array.concat(parts, 1)
        targets = array.concat([creation.ones_like(true) / num_true, creation.zeros_like(other)], 1)
        if is_softmax:
            return losses.softmax_cross_entropy_with_logits(targets, logits)
        return reduce_sum(losses.sigmoid_cross_entropy_with_logits(targets, logits), 1)


def nce_loss(
    weights: TensorLike,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: TensorLike = None,
    remove_accidental_hits: bool = False,
    name: Name = "nce_loss",
) -> Tensor:
    """The logistic loss of telling each example's true classes from sampled noise."""
    return sampled_loss(False, **locals())


def sampled_softmax_loss(
    weights: TensorLike,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: TensorLike = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: Name = "sampled_softmax_loss",
) -> Tensor:
    """The softmax cross entropy among each example's true classes and a sample of the others."""
    return sampled_loss(True, **locals())
