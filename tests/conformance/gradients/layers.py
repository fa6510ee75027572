"""Convolution, pooling, normalisation, recurrent cells and images, up to the third order."""

from harness import case, differentiated, f32, float16, float32, float64, i64, iota, rand, uint8

SAME = {"strides": [1, 2, 2, 1], "padding": "SAME"}
SAME_3D = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 1, 0, 0]}


def image(*shape):
    return rand(shape, float64)


def distinct(*shape):
    """No two elements are so close that a finite difference changes a maximum."""
    return (iota(shape, float64) * 37 % 101 / 10).astype(float64)


# TensorFlow's CPU kernels lack gradients for channels first, dilations and groups.
THIRD = {"numeric": True, "orders": 3}
for op in ("Conv2D", "DepthwiseConv2dNative"):
    case(op, image(2, 5, 4, 2), image(3, 2, 2, 3), **SAME)
    case(op, image(2, 5, 4, 2), image(3, 2, 2, 3), strides=[1] * 4, **EXPLICIT)
case("Conv2D", image(1, 4, 4, 4), image(3, 3, 2, 6), **SAME, **THIRD)
case("Conv3D", image(1, 3, 4, 3, 2), image(2, 2, 2, 2, 3), **SAME_3D, **THIRD)
case("Conv", image(2, 2, 4, 4, 2), image(3, 3, 2, 3), batch_dims=2, **SAME, numeric=True)
case("Conv", image(3, 4, 3, 2), image(2, 2, 2, 2, 3), batch_dims=0, **SAME_3D, numeric=True)

WINDOW = [1, 3, 2, 1]
case("MaxPool", f32([[1, 1, 0], [0, 1, 1]]).reshape(1, 2, 3, 1), ksize=WINDOW, **SAME)
case("MaxPool", distinct(2, 4, 4, 2), ksize=WINDOW, strides=[1] * 4, **EXPLICIT, **THIRD)
case("MaxPoolV2", distinct(2, 4, 4, 2), WINDOW, [1, 2, 1, 1], padding="SAME", **THIRD)
for op in ("MaxPool", "AvgPool"):
    case(f"{op}3D", f32(distinct(1, 3, 3, 3, 2)), ksize=[1, 2, 2, 2, 1], **SAME_3D)
for with_batch in (False, True):
    options = {"ksize": WINDOW, "include_batch_in_index": with_batch, "numeric": True}
    case("MaxPoolWithArgmax", distinct(2, 4, 4, 2), **SAME, **options)


@differentiated(**THIRD)
def channels_first(tf, run):
    ops, x, filters = tf.raw_ops, run.feed(distinct(2, 4, 4, 4)), run.feed(image(2, 2, 4, 2))
    window = {"strides": [1] * 4, "padding": "SAME", "data_format": "NCHW"}
    return [
        ops.Conv2D(input=x, filter=filters, dilations=[1, 1, 2, 1], **window),
        ops.DepthwiseConv2dNative(input=x, filter=filters, dilations=[1, 1, 2, 1], **window),
        ops.MaxPool(input=x, ksize=[1, 1, 2, 3], **window) ** 2,
        ops.AvgPool(value=x, ksize=[1, 1, 2, 3], **window) ** 2,
        ops.SpaceToDepth(input=x, block_size=2, data_format="NCHW"),
        ops.DepthToSpace(input=x, block_size=2, data_format="NCHW"),
    ], [x, filters]


@differentiated(numeric=True)
def gathering_from_maxima(tf, run):
    x, window = tf.constant(distinct(1, 4, 4, 2)), {"ksize": WINDOW, **SAME}
    values = run.feed(image(1, 4, 4, 2))
    pooled = tf.raw_ops.MaxPoolV2(input=x, **window)
    return tf.raw_ops.MaxPoolGradGradV2(
        orig_input=x, orig_output=pooled, grad=values, **window
    ), values


for layout, shape in [("NHWC", (2, 2, 2, 3)), ("NCHW", (2, 3, 2, 2)), ("NDHWC", (2, 2, 1, 2, 3))]:
    for training in (False, True):

        @differentiated(name="batch_norm", **THIRD)
        def _(tf, run):
            x, scale, offset = run.feed(rand(shape)), run.feed(rand(3)), run.feed(rand(3))
            moments = {"mean": f32([0.1, 0, -1]), "variance": f32([1, 0.5, 2])}
            return tf.raw_ops.FusedBatchNormV3(
                x=x, scale=scale, offset=offset, data_format=layout, is_training=training, **moments
            ).y, [x, scale, offset]


case("LRN", rand((1, 2, 2, 5)), depth_radius=1, bias=2.0, alpha=0.3, beta=0.75, **THIRD)
case("LRNGrad", *(rand((1, 1, 2, 4)) for _ in range(3)), depth_radius=1, numeric=True, orders=1)

for peephole, clip in [(False, -1.0), (True, 0.5)]:
    states, peepholes = [rand((2, 3)), rand((2, 3))], [rand(3), rand(3), rand(3)]
    weights = [rand((5, 12), low=-1, high=1), *peepholes, rand(12)]
    options = {"use_peephole": peephole, "cell_clip": clip}
    case("LSTMBlockCell", rand((2, 2)), *states, *weights, **options, numeric=True)
    case("BlockLSTM", i64(3), rand((3, 2, 2)), *states, *weights, **options)
gru_weights = rand((5, 6), low=-1, high=1), rand((5, 3), low=-1, high=1), rand(6), rand(3)
case("GRUBlockCell", rand((2, 2)), rand((2, 3)), *gru_weights, numeric=True)


@differentiated(numeric=True, orders=1)
def block_lstm_v2(tf, run):
    shapes = {"x": (3, 2, 2), "cs_prev": (2, 3), "h_prev": (2, 3), "w": (5, 12), "b": 12}
    shapes |= {"wci": 3, "wcf": 3, "wco": 3}
    inputs = {name: run.feed(rand(shape, low=-1, high=1)) for name, shape in shapes.items()}
    outputs = tf.raw_ops.BlockLSTMV2(seq_len_max=3, use_peephole=True, **inputs)
    return [outputs.cs, outputs.h], inputs


LINEAR = {"numeric": True, "rtol": 1e-3}
for op in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"):
    case(op, rand((1, 3, 4, 2)), [4, 2], half_pixel_centers=True, **LINEAR)
for op in ("ResizeBilinearGrad", "ResizeBicubicGrad"):
    case(op, rand((1, 3, 4, 2)), rand((1, 2, 5, 2)), align_corners=True, **LINEAR)
case("ResizeNearestNeighborGrad", rand((1, 3, 4, 2)), [2, 5], **LINEAR)


@differentiated(**LINEAR)
def scaling_back(tf, run):
    x, move = run.feed(rand((1, 3, 4, 2))), {"scale": [1.5, 0.7], "translation": [0.2, -0.4]}
    return tf.raw_ops.ScaleAndTranslateGrad(grads=x, original_image=rand((1, 2, 5, 2)), **move), x


BOXES = f32([[0.1, 0.2, 0.8, 0.7], [0.9, 0.1, 0.3, 0.6]])
for t in (float16, float32, float64, uint8):
    for method in ("bilinear", "nearest"):
        case("CropAndResize", rand((2, 4, 4, 2), t), BOXES, [1, 0], [2, 3], method=method)
options = {"T": "float32", "numeric": True, "orders": 1}
case("CropAndResizeGradImage", rand((2, 2, 3, 2)), BOXES, [1, 0], [2, 4, 4, 2], **options)
case("RGBToHSV", rand((4, 3), float64, 0.1, 1))
case("RGBToHSV", f32([[0, 0, 0], [1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 0]]), orders=1)

# Values inside the ranges, outside them, and on their ends.
RANGED = f32([[-2, -1, 0], [0.3, 1, 2.5]])
LOWS, HIGHS = f32([-1, -1, 0]), f32([1, 1, 2])
case("FakeQuantWithMinMaxArgs", RANGED, min=-1.0, max=1.0, num_bits=4, narrow_range=True)
case("FakeQuantWithMinMaxVars", RANGED, f32(-1), f32(1), num_bits=4)
case("FakeQuantWithMinMaxVarsPerChannel", RANGED, LOWS, HIGHS, narrow_range=True)
for given in (False, True):
    case("QuantizeAndDequantizeV2", RANGED, f32(-1), f32(1), range_given=given)
    case("QuantizeAndDequantizeV3", RANGED, f32(-1), f32(1), 4, range_given=given)
    case("QuantizeAndDequantizeV4", RANGED, f32(-1), f32(1), range_given=given)
case("QuantizeAndDequantizeV4", RANGED, LOWS, HIGHS, axis=1)
case("QuantizeAndDequantizeV4", RANGED, LOWS[1:], HIGHS[1:], axis=0)
