"""Losses that weigh and reduce their terms, and in a graph join a collection."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import arithmetic, array, losses as terms
from tenon._ops.base import Name, TensorLike, dim_of, either, one_of, op_scope
from tenon._ops.casting import cast
from tenon._ops.reductions import count_nonzero, reduce_sum


class Reduction:
    """What the sum of the weighted terms is divided by. NONE gives the terms themselves."""

    NONE = "none"
    SUM = "weighted_sum"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    MEAN = "weighted_mean"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


def add_loss(loss: Tensor, loss_collection: str | None = "losses") -> None:
    """Adds a loss to a collection of the graph. Eagerly it does nothing."""
    if loss_collection and (graph := context.current_graph()) is not None:
        graph.add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = "losses") -> list[Tensor]:
    """The losses in a collection."""
    return list(context.get_default_graph().get_collection(loss_collection, scope))


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """What the variables' regularizers gave."""
    return get_losses(scope, "regularization_losses")


def get_regularization_loss(
    scope: str | None = None, name: Name = "total_regularization_loss"
) -> Tensor:
    """The sum of what the variables' regularizers gave."""
    return arithmetic.add_n(get_regularization_losses(scope) or [0.0], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: Name = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of the graph's losses."""
    extra = get_regularization_losses(scope) if add_regularization_losses else []
    return arithmetic.add_n(get_losses(scope) + extra, name)


def compute_weighted_loss(
    losses: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """Multiplies the terms by `weights`, a scalar or of the same rank, and reduces them."""
    one_of("reduction", reduction, [each for key, each in vars(Reduction).items() if key.isupper()])
    with op_scope(scope, "weighted_loss"):
        losses, weights = convert_to_tensor(losses), cast(weights, dtypes.float32)
        if losses.shape.rank is not None and weights.shape.rank not in (0, None, losses.shape.rank):
            raise ValueError(
                f"weights of shape {weights.shape} do not fit losses of {losses.shape}"
            )
        weights = array.broadcast_to(weights, array.shape(losses))
        loss = cast(losses, dtypes.float32) * weights
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        if reduction not in (Reduction.NONE, Reduction.SUM):
            by_count = (
                count_nonzero if reduction == Reduction.SUM_BY_NONZERO_WEIGHTS else array.size
            )
            divisor = reduce_sum(weights) if reduction == Reduction.MEAN else by_count(weights)
            loss = raw_ops.DivNoNan(x=loss, y=cast(divisor, loss.dtype), name="value")
        loss = cast(loss, losses.dtype)
        add_loss(loss, loss_collection)
        return loss


def _floats(
    labels: TensorLike, predictions: TensorLike, dtype: Any = dtypes.float32
) -> list[Tensor]:
    if labels is None or predictions is None:
        raise ValueError("both the labels and the predictions must be given")
    predictions = convert_to_tensor(predictions)
    pair = [cast(each, dtype or predictions.dtype) for each in (labels, predictions)]
    pair[0].shape.assert_is_compatible_with(pair[1].shape)
    return pair


def absolute_difference(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The loss whose terms are `abs(predictions - labels)`."""
    labels, predictions = _floats(labels, predictions)
    return compute_weighted_loss(
        abs(predictions - labels),
        weights,
        scope or "absolute_difference",
        loss_collection,
        reduction,
    )


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The loss whose terms are `(predictions - labels) ** 2`."""
    labels, predictions = _floats(labels, predictions)
    return compute_weighted_loss(
        raw_ops.SquaredDifference(x=predictions, y=labels),
        weights,
        scope or "mean_squared_error",
        loss_collection,
        reduction,
    )


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The loss that is half the squared error up to `delta`, and linear beyond."""
    labels, predictions = _floats(labels, predictions)
    error = abs(predictions - labels)
    near = raw_ops.Minimum(x=error, y=delta)
    return compute_weighted_loss(
        0.5 * near * near + delta * (error - near),
        weights,
        scope or "huber_loss",
        loss_collection,
        reduction,
    )


def hinge_loss(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The loss by which each logit misses a margin of 1 on the side of its 0 or 1 label."""
    labels, logits = _floats(labels, logits)
    return compute_weighted_loss(
        raw_ops.Relu(features=1 - (2 * labels - 1) * logits),
        weights,
        scope or "hinge_loss",
        loss_collection,
        reduction,
    )


def log_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    epsilon: TensorLike = 1e-07,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The binary cross entropy of predicted probabilities."""
    labels, predictions = _floats(labels, predictions)
    yes, no = (raw_ops.Log(x=each + epsilon) for each in (predictions, 1 - predictions))
    return compute_weighted_loss(
        -labels * yes - (1 - labels) * no, weights, scope or "log_loss", loss_collection, reduction
    )


def cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    axis: TensorLike = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
    dim: TensorLike = None,
) -> Tensor:
    """One minus the dot product of unit vectors along `axis`."""
    if (axis := either("axis", axis, "dim", dim)) is None:
        raise ValueError("axis must be given")
    labels, predictions = _floats(labels, predictions)
    return compute_weighted_loss(
        1 - reduce_sum(labels * predictions, axis, True),
        weights,
        scope or "cosine_distance",
        loss_collection,
        reduction,
    )


def sigmoid_cross_entropy(
    multi_class_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: TensorLike = 0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The binary cross entropy of logits, with labels moved towards one half."""
    labels, logits = _floats(multi_class_labels, logits, None)
    labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
    return compute_weighted_loss(
        terms.sigmoid_cross_entropy_with_logits(labels, logits),
        weights,
        scope or "sigmoid_cross_entropy",
        loss_collection,
        reduction,
    )


def softmax_cross_entropy(
    onehot_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: TensorLike = 0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The cross entropy of logits, with labels moved towards the even distribution."""
    labels, logits = _floats(onehot_labels, logits, None)
    even = 1 / cast(dim_of(labels, -1), labels.dtype)
    labels = raw_ops.StopGradient(input=labels * (1 - label_smoothing) + even * label_smoothing)
    return compute_weighted_loss(
        terms.softmax_cross_entropy_with_logits(labels, logits),
        weights,
        scope or "softmax_cross_entropy",
        loss_collection,
        reduction,
    )


def sparse_softmax_cross_entropy(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The cross entropy of logits with integer labels, which may have a last axis of size 1."""
    labels, logits, weights = map(convert_to_tensor, (labels, logits, weights))
    labels, weights = (
        array.squeeze(each, -1)
        if each.shape.rank and each.shape.rank == logits.shape.rank
        else each
        for each in (labels, weights)
    )
    return compute_weighted_loss(
        terms.sparse_softmax_cross_entropy_with_logits(labels, logits),
        weights,
        scope or "sparse_softmax_cross_entropy",
        loss_collection,
        reduction,
    )
