"""`tenon.sparse`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.sparse import *  # noqa: F403

# isort: split
from tenon._ops import sparse as _sparse
from tenon._ops.v1 import data as _data

add = _data.sparse_add
concat = _data.sparse_concat
merge = _data.sparse_merge
reduce_max = _data.sparse_reduce_max
reduce_max_sparse = _data.sparse_reduce_max_sparse
reduce_sum = _data.sparse_reduce_sum
reduce_sum_sparse = _data.sparse_reduce_sum_sparse
segment_mean = _data.sparse_segment_mean
segment_sum = _data.sparse_segment_sum
segment_sqrt_n = _data.sparse_segment_sqrt_n
split = _data.sparse_split
matmul = _sparse.sparse_dense_matmul
