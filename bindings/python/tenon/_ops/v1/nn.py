"""Neural network functions, with TensorFlow 1's argument names and order."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import (
    activations,
    array,
    convolution as convolutions,
    ctc,
    embedding,
    indexing,
    losses,
    normalization,
    pooling,
    products,
    sampled_losses,
)
from tenon._ops.base import DTypeLike, Name, TensorLike, either, op_scope


def conv1d(
    value: TensorLike = None,
    filters: TensorLike = None,
    stride: TensorLike = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: Name = None,
    input: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.conv1d`, with the older arguments."""
    return convolutions.conv1d(
        either("input", input, "value", value),
        filters,
        stride,
        padding,
        data_format or "NWC",
        dilations,
        name,
    )


def conv2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: Name = None,
    filters: TensorLike = None,
) -> Tensor:
    """`tenon.nn.conv2d`, with the older arguments."""
    filters = either("filters", filters, "filter", filter)
    return convolutions.conv2d(input, filters, strides, padding, data_format, dilations, name)


def conv3d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: Name = None,
    filters: TensorLike = None,
) -> Tensor:
    """`tenon.nn.conv3d`, with the older arguments."""
    filters = either("filters", filters, "filter", filter)
    return convolutions.conv3d(input, filters, strides, padding, data_format, dilations, name)


def convolution(
    input: TensorLike,
    filter: TensorLike,
    padding: Any,
    strides: Any = None,
    dilation_rate: TensorLike = None,
    name: Name = None,
    data_format: str | None = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.convolution`, with the older arguments."""
    filters = either("filters", filters, "filter", filter)
    dilations = either("dilations", dilations, "dilation_rate", dilation_rate)
    return convolutions.convolution(input, filters, strides, padding, data_format, dilations, name)


def conv2d_transpose(
    value: TensorLike = None,
    filter: TensorLike = None,
    output_shape: TensorLike = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: Name = None,
    input: TensorLike = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.conv2d_transpose`, with the older arguments."""
    operands = either("input", input, "value", value), either("filters", filters, "filter", filter)
    return convolutions.conv2d_transpose(
        *operands, output_shape, strides, padding, data_format, dilations, name
    )


def conv3d_transpose(
    value: TensorLike,
    filter: TensorLike = None,
    output_shape: TensorLike = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NDHWC",
    name: Name = None,
    input: TensorLike = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.conv3d_transpose`, with the older arguments."""
    operands = either("input", input, "value", value), either("filters", filters, "filter", filter)
    return convolutions.conv3d_transpose(
        *operands, output_shape, strides, padding, data_format, dilations, name
    )


def conv2d_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike = None,
    out_backprop: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: Name = None,
    filters: TensorLike = None,
) -> Tensor:
    """The gradient of `conv2d` for its input."""
    filters = either("filters", filters, "filter", filter)
    return convolutions.conv2d_transpose(
        out_backprop, filters, input_sizes, strides, padding, data_format, dilations, name
    )


def conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: Name = None,
) -> Tensor:
    """The gradient of `conv2d` for its filter."""
    attrs = convolutions.window_attrs(2, strides, padding, data_format, dilations)
    return raw_ops.Conv2DBackpropFilter(
        input=input, filter_sizes=filter_sizes, out_backprop=out_backprop, name=name, **attrs
    )


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: Any,
    rate: TensorLike = None,
    name: Name = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.depthwise_conv2d`, with the older arguments."""
    rate = either("dilations", dilations, "rate", rate)
    return convolutions.depthwise_conv2d(input, filter, strides, padding, data_format, rate, name)


def depthwise_conv2d_native(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: Name = None,
) -> Tensor:
    """`tenon.nn.depthwise_conv2d`, with the older arguments."""
    return convolutions.depthwise_conv2d(
        input, filter, strides, padding, data_format, dilations, name
    )


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Any,
    padding: Any,
    rate: TensorLike = None,
    name: Name = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.separable_conv2d`, with the older arguments."""
    rate = either("dilations", dilations, "rate", rate)
    return convolutions.separable_conv2d(
        input, depthwise_filter, pointwise_filter, strides, padding, data_format, rate, name
    )


def dilation2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    rates: TensorLike = None,
    padding: Any = None,
    name: Name = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.dilation2d`, with the older arguments."""
    filters, rates = (
        either("filters", filters, "filter", filter),
        either("dilations", dilations, "rates", rates),
    )
    return convolutions.dilation2d(input, filters, strides, padding, "NHWC", rates, name)


def erosion2d(
    value: TensorLike,
    kernel: TensorLike,
    strides: Any,
    rates: TensorLike,
    padding: Any,
    name: Name = None,
) -> Tensor:
    """`tenon.nn.erosion2d`, with the older arguments."""
    return convolutions.erosion2d(value, kernel, strides, padding, "NHWC", rates, name)


def avg_pool(
    value: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: Name = None,
    input: TensorLike = None,
) -> Tensor:
    """`tenon.nn.avg_pool2d`, with the older arguments."""
    return pooling.avg_pool2d(
        either("input", input, "value", value),
        ksize,
        strides,
        padding,
        data_format,
        name or "AvgPool",
    )


def max_pool(
    value: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: Name = None,
    input: TensorLike = None,
) -> Tensor:
    """`tenon.nn.max_pool2d`, with the older arguments."""
    return pooling.max_pool2d(
        either("input", input, "value", value),
        ksize,
        strides,
        padding,
        data_format,
        name or "MaxPool",
    )


def max_pool_with_argmax(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    Targmax: DTypeLike = None,
    name: Name = None,
    output_dtype: DTypeLike = None,
    include_batch_in_index: bool = False,
) -> Any:
    """`tenon.nn.max_pool_with_argmax`, with the older arguments."""
    dtype = either("output_dtype", output_dtype, "Targmax", Targmax) or dtypes.int64
    return pooling.max_pool_with_argmax(
        input, ksize, strides, padding, data_format, dtype, include_batch_in_index, name
    )


def pool(
    input: TensorLike,
    window_shape: TensorLike,
    pooling_type: str,
    padding: Any,
    dilation_rate: TensorLike = None,
    strides: Any = None,
    name: Name = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """`tenon.nn.pool`, with the older arguments."""
    rates = either("dilations", dilations, "dilation_rate", dilation_rate)
    return pooling.pool(
        input, window_shape, pooling_type, strides, padding, data_format, rates, name
    )


def crelu(features: TensorLike, name: Name = None, axis: TensorLike = -1) -> Tensor:
    """`tenon.nn.crelu`, with the older arguments."""
    return activations.crelu(features, axis, name)


def softmax(
    logits: TensorLike, axis: TensorLike = None, name: Name = None, dim: TensorLike = None
) -> Tensor:
    """`tenon.nn.softmax`, with the older arguments."""
    return activations.softmax(logits, either("axis", axis, "dim", dim), name)


def log_softmax(
    logits: TensorLike, axis: TensorLike = None, name: Name = None, dim: TensorLike = None
) -> Tensor:
    """`tenon.nn.log_softmax`, with the older arguments."""
    return activations.log_softmax(logits, either("axis", axis, "dim", dim), name)


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: TensorLike = None,
    seed: TensorLike = None,
    name: Name = None,
    rate: TensorLike = None,
) -> Tensor:
    """`tenon.nn.dropout`, which also takes the probability of keeping an element."""
    if either("rate", rate, "keep_prob", keep_prob) is None:
        raise ValueError("give rate or keep_prob")
    return activations.dropout(
        x, 1.0 - keep_prob if rate is None else rate, noise_shape, seed, name
    )


def in_top_k(
    predictions: TensorLike, targets: TensorLike, k: TensorLike, name: Name = None
) -> Tensor:
    """`tenon.math.in_top_k`, with the older arguments."""
    return indexing.in_top_k(targets, predictions, k, name)


def xw_plus_b(x: TensorLike, weights: TensorLike, biases: TensorLike, name: Name = None) -> Tensor:
    """`x @ weights + biases`."""
    with op_scope(name, "xw_plus_b") as name:
        return activations.bias_add(products.matmul(x, weights), biases, name=name)


def relu_layer(x: TensorLike, weights: TensorLike, biases: TensorLike, name: Name = None) -> Tensor:
    """`relu(x @ weights + biases)`."""
    return activations.relu(xw_plus_b(x, weights, biases), name or "relu_layer")


def moments(
    x: TensorLike,
    axes: TensorLike,
    shift: TensorLike = None,
    name: Name = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """`tenon.nn.moments`, with the older arguments."""
    return normalization.moments(
        x, axes, shift, either("keepdims", keepdims, "keep_dims", keep_dims), name
    )


def weighted_moments(
    x: TensorLike,
    axes: TensorLike,
    frequency_weights: TensorLike,
    name: Name = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """`tenon.nn.weighted_moments`, with the older arguments."""
    keep = either("keepdims", keepdims, "keep_dims", keep_dims)
    return normalization.weighted_moments(x, axes, frequency_weights, keep, name)


def sufficient_statistics(
    x: TensorLike,
    axes: TensorLike,
    shift: TensorLike = None,
    keep_dims: bool | None = None,
    name: Name = None,
    keepdims: bool | None = None,
) -> Any:
    """`tenon.nn.sufficient_statistics`, with the older arguments."""
    return normalization.sufficient_statistics(
        x, axes, shift, either("keepdims", keepdims, "keep_dims", keep_dims), name
    )


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: TensorLike = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: Name = None,
    exponential_avg_factor: TensorLike = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Batch normalisation of images in one op, and the running mean and variance."""
    if (not is_training or exponential_avg_factor != 1.0) and (mean is None or variance is None):
        raise ValueError("inference and running averages need both mean and variance")
    y, mean, variance, *_ = raw_ops.FusedBatchNormV3(
        x=x,
        scale=scale,
        offset=offset,
        mean=[] if mean is None else mean,
        variance=[] if variance is None else variance,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
        name=name,
    )
    return y, mean, variance


def softmax_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: TensorLike = -1,
    name: Name = None,
    axis: TensorLike = None,
) -> Tensor:
    """`tenon.nn.softmax_cross_entropy_with_logits`, without a gradient for the labels."""
    _need_both(labels, logits)
    labels = raw_ops.StopGradient(input=labels)
    return losses.softmax_cross_entropy_with_logits(
        labels,
        logits,
        dim if axis is None else axis,
        name or "softmax_cross_entropy_with_logits_sg",
    )


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: TensorLike = None,
    name: Name = None,
    dim: TensorLike = None,
) -> Tensor:
    """`tenon.nn.softmax_cross_entropy_with_logits`, with the older arguments."""
    return losses.softmax_cross_entropy_with_logits(
        labels, logits, either("axis", axis, "dim", dim), name
    )


def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike = None, logits: TensorLike = None, name: Name = None
) -> Tensor:
    """`tenon.nn.sparse_softmax_cross_entropy_with_logits`, with the older arguments."""
    _need_both(labels, logits)
    return losses.sparse_softmax_cross_entropy_with_logits(labels, logits, name)


def weighted_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    pos_weight: TensorLike = None,
    name: Name = None,
    targets: TensorLike = None,
) -> Tensor:
    """`tenon.nn.weighted_cross_entropy_with_logits`, with the older arguments."""
    return losses.weighted_cross_entropy_with_logits(
        either("labels", labels, "targets", targets), logits, pos_weight, name
    )


def ctc_loss(
    labels: TensorLike,
    inputs: TensorLike = None,
    sequence_length: TensorLike = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: TensorLike = None,
) -> Tensor:
    """The CTC loss of sparse labels, where the last class is the blank."""
    x = convert_to_tensor(either("logits", logits, "inputs", inputs))
    return ctc.loss_with_last_blank(
        labels,
        x if time_major else array.transpose(x, [1, 0, 2]),
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )


def ctc_beam_search_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> Any:
    """`tenon.nn.ctc_beam_search_decoder`, which by default merges repeats in its results."""
    return ctc.beam_search(
        inputs,
        sequence_length,
        beam_width=beam_width,
        top_paths=top_paths,
        merge_repeated=merge_repeated,
    )


def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: Name = None,
    validate_indices: bool = True,
    max_norm: TensorLike = None,
) -> Tensor:
    """`tenon.nn.embedding_lookup`. With "mod", id i is in part `i % len(params)`."""
    rows: Tensor = embedding.lookup(params, ids, partition_strategy, max_norm, name)
    return rows


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    partition_strategy: str = "mod",
    name: Name = None,
    combiner: str | None = None,
    max_norm: TensorLike = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`tenon.nn.embedding_lookup_sparse`, with a choice of partition strategy."""
    return embedding.lookup_sparse(
        params, sp_ids, sp_weights, combiner, partition_strategy, max_norm, name
    )


def safe_embedding_lookup_sparse(
    embedding_weights: TensorLike,
    sparse_ids: TensorLike,
    sparse_weights: TensorLike = None,
    combiner: str = "mean",
    default_id: int | None = None,
    name: Name = None,
    partition_strategy: str = "div",
    max_norm: TensorLike = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`tenon.nn.safe_embedding_lookup_sparse`, with a choice of partition strategy."""
    return embedding.safe_lookup_sparse(
        embedding_weights,
        sparse_ids,
        sparse_weights,
        combiner,
        default_id,
        partition_strategy,
        max_norm,
        name,
    )


def _need_both(labels: TensorLike, logits: TensorLike) -> None:
    if labels is None or logits is None:
        raise ValueError("both labels and logits must be given")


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
    partition_strategy: str = "mod",
    name: Name = "nce_loss",
) -> Tensor:
    """The logistic loss of telling each example's true classes from sampled noise."""
    return sampled_losses.sampled_loss(False, **locals())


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
    partition_strategy: str = "mod",
    name: Name = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """The softmax cross entropy among each example's true classes and a sample of the others."""
    return sampled_losses.sampled_loss(True, **locals())
