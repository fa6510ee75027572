"""`tenon.math`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.math import *  # noqa: F403

# isort: split
from tenon._ops.v1.arrays import (
    argmax as argmax,
    argmin as argmin,
    bincount as bincount,
    confusion_matrix as confusion_matrix,
    count_nonzero as count_nonzero,
    reduce_all as reduce_all,
    reduce_any as reduce_any,
    reduce_logsumexp as reduce_logsumexp,
    reduce_max as reduce_max,
    reduce_mean as reduce_mean,
    reduce_min as reduce_min,
    reduce_prod as reduce_prod,
    reduce_sum as reduce_sum,
)
from tenon._ops.v1.nn import in_top_k as in_top_k, log_softmax as log_softmax, softmax as softmax
