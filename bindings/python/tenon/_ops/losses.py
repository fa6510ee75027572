"""Losses."""

import builtins
import math
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.array import reshape, transpose
from tenon._ops.base import (
    Name,
    TensorLike,
    convert_together,
    dim_of,
    join_shapes,
    op_scope,
    rank_of,
    shape_of,
    with_shape,
)
from tenon._ops.casting import cast
from tenon._ops.creation import range
from tenon._ops.reductions import reduce_sum

_HALVES = (dtypes.float16, dtypes.bfloat16)


def l2_loss(t: TensorLike, name: Name = None) -> Tensor:
    """Half the sum of squares."""
    return raw_ops.L2Loss(t=t, name=name)


def _matching(labels: TensorLike, logits: TensorLike) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError("both labels and logits must be given")
    logits, labels = convert_together([logits, labels])
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(f"labels of shape {labels.shape} do not match logits of {logits.shape}")
    return labels, logits


def sigmoid_cross_entropy_with_logits(
    labels: TensorLike = None, logits: TensorLike = None, name: Name = None
) -> Tensor:
    """The cross entropy of each label, a probability, with the sigmoid of its logit."""
    with op_scope(name, "logistic_loss") as name:
        labels, x = _matching(labels, logits)
        # Selecting, unlike relu and abs, leaves the gradient right where a logit is zero.
        positive = x >= 0
        linear = raw_ops.SelectV2(condition=positive, t=x, e=0) - x * labels
        tail = raw_ops.Exp(x=raw_ops.SelectV2(condition=positive, t=-x, e=x))
        return raw_ops.AddV2(x=linear, y=raw_ops.Log1p(x=tail), name=name)


def weighted_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, pos_weight: TensorLike, name: Name = None
) -> Tensor:
    """The sigmoid cross entropy, with the positive labels' share multiplied by `pos_weight`."""
    with op_scope(name, "logistic_loss") as name:
        labels, x = _matching(labels, logits)
        weight = 1 + labels * (convert_to_tensor(pos_weight, dtype_hint=x.dtype) - 1)
        return raw_ops.AddV2(
            x=(1 - labels) * x, y=weight * raw_ops.Softplus(features=-x), name=name
        )


def log_poisson_loss(
    targets: TensorLike, log_input: TensorLike, compute_full_loss: bool = False, name: Name = None
) -> Tensor:
    """The negative log-likelihood of counts. The full loss adds Stirling's `log(targets!)`."""
    with op_scope(name, "log_poisson_loss"):
        counts, log_rate = _matching(targets, log_input)
        loss = raw_ops.Exp(x=log_rate) - log_rate * counts
        if not compute_full_loss:
            return loss
        stirling = counts * raw_ops.Log(x=counts) - counts + 0.5 * raw_ops.Log(x=math.tau * counts)
        return loss + raw_ops.SelectV2(condition=(counts >= 0) & (counts <= 1), t=0, e=stirling)


def _move_last(x: Tensor, axis: int) -> Tensor:
    rank = rank_of(x)
    axis = axis + rank if axis < 0 else axis
    if isinstance(rank, int):
        return transpose(x, [*(each for each in builtins.range(rank) if each != axis), axis])
    return transpose(x, join_shapes(range(axis), range(axis + 1, rank), [axis]))


def _per_row(op: Any, logits: Tensor, labels: Tensor, labels_shape: Any, name: Name) -> Tensor:
    """Applies a loss of matrices to logits of any rank, in float32 if they are narrower."""
    narrow = logits.dtype in _HALVES
    features = cast(logits, dtypes.float32) if narrow else logits
    loss: Tensor
    if labels_shape is None:
        loss = op(features=features, labels=labels, name=None if narrow else name)[0]
    else:
        features = reshape(features, [-1, dim_of(logits, -1)])
        rows = op(features=features, labels=reshape(labels, labels_shape))[0]
        loss = reshape(rows, shape_of(logits)[:-1], None if narrow else name)
        with_shape(loss, logits.shape[:-1])
    return cast(loss, logits.dtype, name) if narrow else loss


def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: int = -1, name: Name = None
) -> Tensor:
    """The cross entropy of the distributions `labels` with `softmax(logits)`, along `axis`."""
    with op_scope(name, "softmax_cross_entropy_with_logits") as name:
        logits = convert_to_tensor(logits)
        labels = cast(labels, dtypes.float32 if logits.dtype in _HALVES else logits.dtype)
        if axis not in (-1, None):
            logits, labels = _move_last(logits, axis), _move_last(labels, axis)
        flat = None if logits.shape.rank == labels.shape.rank == 2 else [-1, dim_of(labels, -1)]
        return _per_row(raw_ops.SoftmaxCrossEntropyWithLogits, logits, labels, flat, name)


def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: Name = None
) -> Tensor:
    """`-log_softmax(logits)` at each integer label. The classes are the last axis of `logits`."""
    with op_scope(name, "SparseSoftmaxCrossEntropyWithLogits"):
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        shape = logits.shape
        if shape.rank == 0 or not labels.shape.is_compatible_with(shape[:-1]):
            raise ValueError(
                f"labels of shape {labels.shape} do not match logits of shape {shape}, "
                "which need one more axis for the classes"
            )
        flat = None if shape.rank == 2 else [-1]
        loss = _per_row(raw_ops.SparseSoftmaxCrossEntropyWithLogits, logits, labels, flat, name)
        return with_shape(loss, labels.shape)


def compute_average_loss(
    per_example_loss: TensorLike,
    sample_weight: TensorLike = None,
    global_batch_size: TensorLike = None,
) -> Tensor:
    """The sum of the weighted losses over the batch size, which is by default the first axis."""
    loss = convert_to_tensor(per_example_loss)
    if loss.shape.rank == 0:
        raise ValueError("per_example_loss must have a batch axis")
    size = dim_of(loss, 0) if global_batch_size is None else global_batch_size
    if sample_weight is not None:
        weight = cast(sample_weight, loss.dtype)
        while weight.shape.rank and weight.shape.rank < (loss.shape.rank or 0):
            weight = weight[..., None]
        loss *= weight
    return raw_ops.DivNoNan(x=reduce_sum(loss), y=cast(size, loss.dtype))


def scale_regularization_loss(regularization_loss: TensorLike) -> Tensor:
    """The sum of the losses, divided among the replicas, of which there is one."""
    return reduce_sum(regularization_loss)
