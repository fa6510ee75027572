"""Convolutions and their gradients."""

import numpy as np
from harness import FLOATS, HALVES, array, case, float32, i32, i64, inf, int32, nan, rand

rng = np.random.default_rng(0)


def exact(shape, dtype=float32):
    """Small integers, whose sums do not depend on the order of adding."""
    return array(rng.integers(-2, 3, shape), dtype)


def output_shape(image, taps, channels, strides, padding, dilations=None, explicit_paddings=None):
    sizes = []
    for axis, size in enumerate(image[1:-1], 1):
        if padding == "EXPLICIT":
            size += explicit_paddings[2 * axis] + explicit_paddings[2 * axis + 1]
        if padding != "SAME":
            size -= (taps[axis - 1] - 1) * (dilations[axis] if dilations else 1)
        sizes.append(-(-size // strides[axis]))
    return (image[0], *sizes, channels)


FAMILIES = {
    "Conv2D": ("Conv2DBackpropInput", "Conv2DBackpropFilter"),
    "Conv3D": ("Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    "DepthwiseConv2dNative": (
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    ),
}


def operands(op, image, taps, dtype, attrs):
    channels = taps[-1] * (taps[-2] if op.startswith("Depthwise") else 1)
    out = output_shape(image, taps, channels, **attrs)
    return exact(image, dtype), exact(taps, dtype), exact(out, dtype)


def family(op, image, taps, dtype=float32, **attrs):
    """A convolution and its two gradients."""
    x, w, dy = operands(op, image, taps, dtype, attrs)
    case(op, x, w, **attrs)
    case(FAMILIES[op][0], i32(image), w, dy, **attrs)
    if dtype != int32:
        case(FAMILIES[op][1], x, i32(taps), dy, **attrs)


def channels_first_family(op, image, taps, dtype=float32, **attrs):
    """TensorFlow's CPU kernels take only channels last, so they are asked that way."""
    x, w, dy = operands(op, image, taps, dtype, attrs)
    strides = attrs["strides"]
    moved = {
        **attrs,
        "strides": [1, 1, *strides[1:-1]],
        "data_format": "NCDHW" if op == "Conv3D" else "NCHW",
    }

    def first(tensor):
        return np.ascontiguousarray(np.moveaxis(tensor, -1, 1))

    def forward(tf, *_):
        return first(getattr(tf.raw_ops, op)(input=x, filter=w, **attrs))

    def to_input(tf, *_):
        run = getattr(tf.raw_ops, FAMILIES[op][0])
        return first(run(input_sizes=image, filter=w, out_backprop=dy, **attrs))

    def to_filter(tf, *_):
        run = getattr(tf.raw_ops, FAMILIES[op][1])
        return run(input=x, filter_sizes=taps, out_backprop=dy, **attrs)

    case(op, first(x), w, reference=forward, **moved)
    case(FAMILIES[op][0], i32(first(x).shape), w, first(dy), reference=to_input, **moved)
    case(FAMILIES[op][1], first(x), i32(taps), first(dy), reference=to_filter, **moved)


ONES = {"strides": [1, 1, 1, 1], "padding": "VALID"}
ONES_3D = {"strides": [1, 1, 1, 1, 1], "padding": "VALID"}
HALVING = {"strides": [1, 2, 2, 1], "padding": "SAME"}
HALVING_3D = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}

for t in FLOATS + HALVES:
    family("Conv2D", (2, 5, 6, 3), (3, 2, 3, 4), t, **HALVING)
    family("DepthwiseConv2dNative", (2, 5, 6, 3), (3, 2, 3, 2), t, **HALVING)
    family("Conv3D", (2, 3, 4, 5, 2), (2, 3, 2, 2, 3), t, **HALVING_3D)
family("Conv2D", (2, 5, 6, 3), (3, 2, 3, 4), int32, **HALVING)
for t in FLOATS:
    channels_first_family("Conv2D", (2, 5, 6, 3), (3, 2, 3, 4), t, **HALVING)
    channels_first_family("DepthwiseConv2dNative", (2, 5, 6, 3), (3, 2, 3, 2), t, **HALVING)
    channels_first_family("Conv3D", (2, 3, 4, 5, 2), (2, 3, 2, 2, 3), t, **HALVING_3D)

for i in range(60):
    op = list(FAMILIES)[i % 3]
    rank = 3 if op == "Conv3D" else 2
    taps = [int(n) for n in rng.integers(1, 5, rank)]
    steps = [int(n) for n in rng.integers(1, 4, rank)]
    if op == "Conv3D":  # With longer strides, TensorFlow's SAME padding turns negative by mistake.
        steps = [min(step, size + 1) for step, size in zip(steps, taps, strict=True)]
    ins, outs = (int(n) for n in rng.choice([1, 2, 3, 9, 17], 2))
    attrs = {"padding": str(rng.choice(["SAME", "VALID", "EXPLICIT"][: 5 - rank]))}
    attrs["strides"] = [1, *(steps[:1] * 2 if op.startswith("Depthwise") else steps), 1]
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *(int(n) for n in rng.integers(0, 3, 4)), 0, 0]
    image = (int(rng.integers(1, 3)), *(n + int(rng.integers(0, 6)) for n in taps), ins)
    family(op, image, (*taps, ins, outs), FLOATS[i % 4 // 3], **attrs)

# Groups and dilations.
for t in FLOATS:
    case("Conv2D", exact((2, 5, 5, 6), t), exact((3, 3, 2, 9), t), **HALVING)
    case("Conv2D", exact((1, 5, 5, 4), t), exact((2, 2, 1, 8), t), **ONES)
    for padding in ["SAME", "VALID"]:
        dilated = {"strides": [1, 1, 2, 1], "padding": padding, "dilations": [1, 2, 3, 1]}
        case("Conv2D", exact((1, 7, 9, 3), t), exact((3, 2, 3, 5), t), **dilated)

# TensorFlow's CPU gradients lack both, so the reference differentiates a sum over the taps.
GROUPED = {"strides": [1, 2, 1, 1], "padding": "VALID", "dilations": [1, 2, 3, 1]}


def grouped_gradient(tf, x, w, dy, which):
    x, w = tf.constant(x), tf.constant(w)
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        y = 0
        for i, j in np.ndindex(2, 2):
            patch = tf.reshape(x[:, 2 * i : 2 * i + 5 : 2, 3 * j : 3 * j + 4], (1, 3, 4, 2, 3))
            y += tf.einsum("nhwgi,igo->nhwgo", patch, tf.reshape(w[i, j], (3, 2, 2)))
        y = tf.reshape(y, dy.shape)
    return tape.gradient(y, [x, w], tf.constant(dy))[which]


for t in FLOATS:
    x, w, dy = exact((1, 7, 7, 6), t), exact((2, 2, 3, 4), t), exact((1, 3, 4, 4), t)
    case("Conv2DBackpropInput", i32(x.shape), w, dy, **GROUPED,
         reference=lambda tf, _, w, dy, x=x: grouped_gradient(tf, x, w, dy, 0))  # fmt: skip
    case("Conv2DBackpropFilter", x, i32(w.shape), dy, **GROUPED,
         reference=lambda tf, x, _, dy, w=w: grouped_gradient(tf, x, w, dy, 1))  # fmt: skip

# Other forms of the same ops.
case("Conv2DBackpropInput", i32([5, 5]), rand((2, 2, 3, 2)), rand((1, 4, 4, 2)), **ONES)
x, w, dy = rand((1, 3, 3, 3, 2)), rand((2, 2, 2, 2, 3)), rand((1, 2, 2, 2, 3))
case("Conv3DBackpropInputV2", i64(x.shape), w, dy, **ONES_3D)
case("Conv", x, w, **HALVING_3D)
case("Conv", rand((2, 3, 4, 4, 2)), rand((3, 3, 2, 5)), batch_dims=2, **HALVING)
case("Conv", rand((4, 4, 2)), rand((3, 3, 2, 5)), batch_dims=0, **ONES)
case("Conv", rand((1, 4, 4, 4)), rand((3, 3, 2, 6)), **ONES)
case("Conv", rand((1, 4, 2)), rand((3, 2, 6)), strides=[1, 1, 1], padding="SAME")

# Empty tensors and special values.
family("Conv2D", (0, 4, 4, 2), (2, 2, 2, 3), **ONES)
x, w, dy = rand((0, 4, 4, 2)), rand((2, 2, 2, 3)), rand((0, 3, 3, 6))
case("DepthwiseConv2dNative", x, w, **ONES)
# TensorFlow leaves this output uninitialised.
case(
    "DepthwiseConv2dNativeBackpropFilter",
    x,
    i32(w.shape),
    dy,
    **ONES,
    reference=lambda *_, w=w: np.zeros_like(w),
)
case("Conv2D", rand((1, 4, 4, 2)), rand((2, 2, 2, 0)), **ONES)
case("Conv2D", rand((1, 0, 4, 1)), rand((1, 1, 1, 2)), strides=[1, 1, 1, 1], padding="EXPLICIT",
     explicit_paddings=[0, 0, 1, 1, 0, 0, 0, 0])  # fmt: skip
case("Conv2DBackpropInput", i32([1, 1, 1, 3]), rand((2, 2, 3, 2)), rand((1, 0, 0, 2)), **ONES)
special = array([[[[1], [inf], [2], [3], [nan], [4], [5]]]], float32)
case("Conv2D", special, rand((1, 2, 1, 2)), **ONES)
case("DepthwiseConv2dNative", special, rand((1, 2, 1, 2)), **ONES)

# Faults.
for op in ["Conv2D", "DepthwiseConv2dNative"]:
    x, w = rand((1, 4, 4, 2)), rand((2, 2, 2, 2))
    case(op, rand((4, 4, 2)), w, **ONES)
    case(op, x, rand((2, 2, 2)), **ONES)
    case(op, x, rand((2, 2, 3, 2)), **ONES)
    case(op, x, rand((7, 7, 2, 2)), **ONES)
    case(op, x, w, strides=[1, 1, 1], padding="SAME")
    case(op, x, w, strides=[1, 0, 0, 1], padding="SAME")
    case(op, x, w, strides=[2, 1, 1, 1], padding="SAME")
    case(op, x, w, strides=[1, 1, 1, 1], padding="EXPLICIT", explicit_paddings=[1, 1])
case("Conv2D", rand((1, 4, 4, 2)), rand((2, 2, 2, 2)), dilations=[2, 1, 1, 1], **ONES)
case("Conv2D", rand((1, 4, 4, 4)), rand((2, 2, 2, 5)), **ONES)
case("Conv2D", rand((1, 4, 4, 0)), rand((2, 2, 0, 2)), **ONES)
case("Conv2D", rand((1, 4, 4, 1)), rand((0, 2, 1, 2)), **ONES)
case("DepthwiseConv2dNative", x, w, strides=[1, 2, 1, 1], padding="SAME")
case("Conv3D", rand((1, 3, 3, 3, 2)), rand((2, 2, 2, 3, 2)), **ONES_3D)
dy = rand((1, 3, 3, 2))
for sizes in [[1, 5, 4, 2], [2, 4, 4, 2], [1, 4, 4, 3], [1, 4, 4], [1, -1, 4, 2], [[1, 4, 4, 2]]]:
    case("Conv2DBackpropInput", i32(sizes), w, dy, **ONES)
for sizes in [[3, 2, 2, 2], [2, 2, 2, 3], [2, 2, 2], [2, -2, 2, 2]]:
    case("Conv2DBackpropFilter", x, i32(sizes), dy, **ONES)


# Filter gradients with few output channels read their patches in place, in tiles of up to six
# elements by two vectors. The last image has enough pixels to be shared between threads.
for image, taps, strides in [
    ((2, 7, 6, 1), (3, 3, 1, 8), 1),
    ((2, 7, 6, 1), (2, 1, 1, 16), 1),
    ((1, 9, 8, 3), (3, 3, 3, 24), 2),
    ((1, 5, 5, 2), (1, 1, 2, 40), 1),
    ((3, 5, 6, 17), (2, 3, 17, 64), 1),
    ((2, 6, 6, 16), (3, 3, 16, 32), 3),
    ((3, 20, 21, 2), (2, 2, 2, 56), 1),
]:
    attrs = {"strides": [1, strides, strides, 1], "padding": "SAME"}
    x, _, dy = operands("Conv2D", image, taps, float32, attrs)
    case("Conv2DBackpropFilter", x, i32(taps), dy, **attrs)
