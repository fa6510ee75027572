"""`tenon.nn`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.nn import *  # noqa: F403

# isort: split
from tenon._ops.v1.nn import avg_pool as avg_pool
from tenon._ops.v1.nn import conv1d as conv1d
from tenon._ops.v1.nn import conv2d as conv2d
from tenon._ops.v1.nn import conv2d_backprop_filter as conv2d_backprop_filter
from tenon._ops.v1.nn import conv2d_backprop_input as conv2d_backprop_input
from tenon._ops.v1.nn import conv2d_transpose as conv2d_transpose
from tenon._ops.v1.nn import conv3d as conv3d
from tenon._ops.v1.nn import conv3d_transpose as conv3d_transpose
from tenon._ops.v1.nn import convolution as convolution
from tenon._ops.v1.nn import crelu as crelu
from tenon._ops.v1.nn import ctc_beam_search_decoder as ctc_beam_search_decoder
from tenon._ops.v1.nn import ctc_loss as ctc_loss
from tenon._ops.v1.nn import depthwise_conv2d as depthwise_conv2d
from tenon._ops.v1.nn import depthwise_conv2d_native as depthwise_conv2d_native
from tenon._ops.v1.nn import dilation2d as dilation2d
from tenon._ops.v1.nn import dropout as dropout
from tenon._ops.v1.nn import embedding_lookup as embedding_lookup
from tenon._ops.v1.nn import embedding_lookup_sparse as embedding_lookup_sparse
from tenon._ops.v1.nn import erosion2d as erosion2d
from tenon._ops.v1.nn import fused_batch_norm as fused_batch_norm
from tenon._ops.v1.nn import in_top_k as in_top_k
from tenon._ops.v1.nn import log_softmax as log_softmax
from tenon._ops.v1.nn import max_pool as max_pool
from tenon._ops.v1.nn import max_pool_with_argmax as max_pool_with_argmax
from tenon._ops.v1.nn import moments as moments
from tenon._ops.v1.nn import pool as pool
from tenon._ops.v1.nn import relu_layer as relu_layer
from tenon._ops.v1.nn import safe_embedding_lookup_sparse as safe_embedding_lookup_sparse
from tenon._ops.v1.nn import separable_conv2d as separable_conv2d
from tenon._ops.v1.nn import softmax as softmax
from tenon._ops.v1.nn import softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits
from tenon._ops.v1.nn import (
    softmax_cross_entropy_with_logits_v2 as softmax_cross_entropy_with_logits_v2,
)
from tenon._ops.v1.nn import (
    sparse_softmax_cross_entropy_with_logits as sparse_softmax_cross_entropy_with_logits,
)
from tenon._ops.v1.nn import sufficient_statistics as sufficient_statistics
from tenon._ops.v1.nn import (
    weighted_cross_entropy_with_logits as weighted_cross_entropy_with_logits,
)
from tenon._ops.v1.nn import weighted_moments as weighted_moments
from tenon._ops.v1.nn import xw_plus_b as xw_plus_b
from tenon._ops.v1.arrays import space_to_batch as space_to_batch
from tenon._ops.v1.arrays import space_to_depth as space_to_depth
from tenon._ops.v1.arrays import depth_to_space as depth_to_space
from tenon._ops import pooling as _pooling
from tenon._ops.v1 import nn as _nn
from tenon._ops import convolution as _convolution
from tenon._ops import ctc as _ctc

avg_pool2d = _nn.avg_pool
avg_pool_v2 = _pooling.avg_pool
max_pool_v2 = _pooling.max_pool
ctc_loss_v2 = _ctc.ctc_loss
ctc_beam_search_decoder_v2 = _ctc.ctc_beam_search_decoder
depthwise_conv2d_native_backprop_filter = _convolution.depthwise_conv2d_backprop_filter
depthwise_conv2d_native_backprop_input = _convolution.depthwise_conv2d_backprop_input
