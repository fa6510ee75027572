"""`tenon.math`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.math import *  # noqa: F403

# isort: split
from tenon._ops.v1.arrays import argmax as argmax
from tenon._ops.v1.arrays import argmin as argmin
from tenon._ops.v1.arrays import bincount as bincount
from tenon._ops.v1.arrays import confusion_matrix as confusion_matrix
from tenon._ops.v1.arrays import count_nonzero as count_nonzero
from tenon._ops.v1.arrays import reduce_all as reduce_all
from tenon._ops.v1.arrays import reduce_any as reduce_any
from tenon._ops.v1.arrays import reduce_logsumexp as reduce_logsumexp
from tenon._ops.v1.arrays import reduce_max as reduce_max
from tenon._ops.v1.arrays import reduce_mean as reduce_mean
from tenon._ops.v1.arrays import reduce_min as reduce_min
from tenon._ops.v1.arrays import reduce_prod as reduce_prod
from tenon._ops.v1.arrays import reduce_sum as reduce_sum
from tenon._ops.v1.nn import in_top_k as in_top_k
from tenon._ops.v1.nn import softmax as softmax
from tenon._ops.v1.nn import log_softmax as log_softmax
