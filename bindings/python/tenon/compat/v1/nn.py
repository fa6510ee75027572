"""`tenon.nn`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.nn import *  # noqa: F403

# isort: split
from tenon._ops import convolution as _convolution, ctc as _ctc, pooling as _pooling
from tenon._ops.sampling import (
    log_uniform_candidate_sampler as log_uniform_candidate_sampler,
    uniform_candidate_sampler as uniform_candidate_sampler,
)
from tenon._ops.v1 import nn as _nn
from tenon._ops.v1.arrays import (
    depth_to_space as depth_to_space,
    space_to_batch as space_to_batch,
    space_to_depth as space_to_depth,
)
from tenon._ops.v1.nn import (
    avg_pool as avg_pool,
    conv1d as conv1d,
    conv2d as conv2d,
    conv2d_backprop_filter as conv2d_backprop_filter,
    conv2d_backprop_input as conv2d_backprop_input,
    conv2d_transpose as conv2d_transpose,
    conv3d as conv3d,
    conv3d_transpose as conv3d_transpose,
    convolution as convolution,
    crelu as crelu,
    ctc_beam_search_decoder as ctc_beam_search_decoder,
    ctc_loss as ctc_loss,
    depthwise_conv2d as depthwise_conv2d,
    depthwise_conv2d_native as depthwise_conv2d_native,
    dilation2d as dilation2d,
    dropout as dropout,
    embedding_lookup as embedding_lookup,
    embedding_lookup_sparse as embedding_lookup_sparse,
    erosion2d as erosion2d,
    fused_batch_norm as fused_batch_norm,
    in_top_k as in_top_k,
    log_softmax as log_softmax,
    max_pool as max_pool,
    max_pool_with_argmax as max_pool_with_argmax,
    moments as moments,
    nce_loss as nce_loss,
    pool as pool,
    relu_layer as relu_layer,
    safe_embedding_lookup_sparse as safe_embedding_lookup_sparse,
    sampled_softmax_loss as sampled_softmax_loss,
    separable_conv2d as separable_conv2d,
    softmax as softmax,
    softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits_v2 as softmax_cross_entropy_with_logits_v2,
    sparse_softmax_cross_entropy_with_logits as sparse_softmax_cross_entropy_with_logits,
    sufficient_statistics as sufficient_statistics,
    weighted_cross_entropy_with_logits as weighted_cross_entropy_with_logits,
    weighted_moments as weighted_moments,
    xw_plus_b as xw_plus_b,
)

avg_pool2d = _nn.avg_pool
avg_pool_v2 = _pooling.avg_pool
max_pool_v2 = _pooling.max_pool
ctc_loss_v2 = _ctc.ctc_loss
ctc_beam_search_decoder_v2 = _ctc.ctc_beam_search_decoder
depthwise_conv2d_native_backprop_filter = _convolution.depthwise_conv2d_backprop_filter
depthwise_conv2d_native_backprop_input = _convolution.depthwise_conv2d_backprop_input
