"""Pooling, patches and dilation."""

import inspect

import numpy as np
from harness import (
    FLOATS,
    HALVES,
    INVALID_ARGUMENT,
    REALS,
    case,
    complex64,
    f32,
    float32,
    i32,
    inf,
    nan,
    rand,
)


def window(ksize, strides, padding):
    return {"ksize": [1, *ksize, 1], "strides": [1, *strides, 1], "padding": padding}


def covered(shape, sizes, strides, padding):
    """The shape of the output, for channels-last images."""
    lengths = [
        -(-(length if padding == "SAME" else length - size + 1) // stride)
        for length, size, stride in zip(shape[1:-1], sizes, strides, strict=True)
    ]
    return (shape[0], *lengths, shape[-1])


def max_pool(x, sizes, strides, padding):
    shape = covered(x.shape, sizes, strides, padding)
    out = np.empty(shape, x.dtype)
    for at in np.ndindex(*shape[1:-1]):
        cuts = []
        for i, size, stride, length, count in zip(
            at, sizes, strides, x.shape[1:], shape[1:], strict=False
        ):
            start = i * stride - max((count - 1) * stride + size - length, 0) // 2
            cuts.append(slice(max(start, 0), start + size))
        out[(slice(None), *at)] = x[(slice(None), *cuts)].max(axis=tuple(range(1, x.ndim - 1)))
    return out


def channels_first(op, *inputs, **attrs):
    """A case in NCHW or NCDHW, answered by the channels-last kernel."""
    rank = len(attrs["ksize"])
    first, last = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]

    def moved(value, order):
        return value.transpose(order).copy() if value.ndim > 1 else value[order]

    def reference(tf, *values):
        names = list(inspect.signature(getattr(tf.raw_ops, op)).parameters)[: len(values)]
        result = getattr(tf.raw_ops, op)(
            **{name: moved(value, last) for name, value in zip(names, values, strict=True)}, **attrs
        )
        return moved(result.numpy(), first)

    steps = {name: [attrs[name][axis] for axis in first] for name in ("ksize", "strides")}
    layout = "NCHW" if rank == 4 else "NCDHW"
    case(
        op,
        *(moved(x, first) for x in inputs),
        **attrs | steps,
        data_format=layout,
        reference=reference,
    )


def all_poolings(x, sizes, strides, padding, declare=case):
    suffix = "3D" if x.ndim == 5 else ""
    attrs = window(sizes, strides, padding)
    pooled = max_pool(x, sizes, strides, padding)
    declare(f"MaxPool{suffix}", x, **attrs)
    declare(f"MaxPool{suffix}Grad", x, pooled, rand(pooled.shape, x.dtype), **attrs)
    if x.ndim == 4:
        declare("MaxPoolGradGrad", x, pooled, rand(x.shape, x.dtype), **attrs)
    if x.dtype in FLOATS + HALVES:
        declare(f"AvgPool{suffix}", x, **attrs)
        declare(f"AvgPool{suffix}Grad", i32(x.shape), rand(pooled.shape, x.dtype), **attrs)


rng = np.random.default_rng(1)
for rank in [2] * 40 + [3] * 12:
    sizes, strides = rng.integers(1, 5, (2, rank)).tolist()
    lengths = [int(size + rng.integers(0, 24 if rank == 2 else 5)) for size in sizes]
    shape = (int(rng.integers(1, 3)), *lengths, int(rng.choice([1, 2, 3, 4, 7, 8, 20, 35])))
    all_poolings(rand(shape), sizes, strides, str(rng.choice(["SAME", "VALID"])))
for t in REALS:
    all_poolings(rand((2, 5, 6, 3), t), (2, 3), (2, 1), "SAME")
    case("MaxPoolWithArgmax", rand((2, 5, 6, 3), t), **window((2, 3), (2, 1), "SAME"))
for t in HALVES:
    all_poolings(rand((1, 4, 4, 4, 2), t), (2, 2, 2), (2, 2, 2), "VALID")
all_poolings(rand((2, 7, 21, 3)), (3, 3), (2, 2), "SAME", channels_first)
all_poolings(rand((2, 4, 5, 6, 3)), (2, 3, 2), (1, 2, 2), "SAME", channels_first)
all_poolings(rand((1, 3, 3, 2)), (5, 7), (1, 2), "SAME")
all_poolings(rand((3, 40, 40, 32)), (3, 3), (2, 2), "SAME")
all_poolings(rand((1, 2, 1500, 1)), (2, 2), (2, 2), "VALID")
all_poolings(rand((0, 4, 4, 2)), (2, 2), (2, 2), "VALID")
all_poolings(np.ones((1, 4, 4, 9), float32), (2, 2), (1, 1), "SAME")
all_poolings(np.ones((1, 2, 4, 4, 2), float32), (2, 2, 2), (1, 1, 1), "VALID")

pairs = window((1, 2), (1, 2), "VALID")
special = np.tile(f32([nan, 1, 1, nan, -inf, -inf, nan, nan, inf, 2]).reshape(1, 1, 10, 1), 9)
for op in ("MaxPool", "AvgPool", "MaxPoolWithArgmax"):
    case(op, special, **pairs)
case("MaxPoolGrad", special, special[:, :, :5], rand((1, 1, 5, 9)), **pairs)

x = rand((2, 6, 7, 4))
steps = ([1, 3, 2, 1], [1, 2, 2, 1])
pooled = max_pool(x, (3, 2), (2, 2), "SAME")
case("MaxPoolV2", x, *steps, padding="SAME")
case("MaxPoolV2", x, [1, 2, 2], steps[1], padding="SAME")
case("MaxPoolV2", x, [1, 0, 2, 1], steps[1], padding="SAME")
case("MaxPoolGradV2", x, pooled, rand(pooled.shape), *steps, padding="SAME")
case("MaxPoolGradGradV2", x, pooled, rand(x.shape), *steps, padding="SAME")
case(
    "MaxPool3DGradGrad",
    x[None],
    pooled[None],
    rand((1, *x.shape)),
    **window((1, 3, 2), (1, 2, 2), "SAME"),
)
for index_type in ("int32", "int64"):
    case("MaxPoolWithArgmax", x, **pairs, include_batch_in_index=True, Targmax=index_type)
explicit = window((3, 3), (2, 1), "EXPLICIT")
case("MaxPool", x, **explicit, explicit_paddings=[0, 0, 1, 2, 2, 0, 0, 0])
case(
    "MaxPoolGrad",
    x,
    rand((2, 4, 7, 4)),
    rand((2, 4, 7, 4)),
    **explicit,
    explicit_paddings=[0, 0, 1, 2, 2, 0, 0, 0],
)
for paddings in (
    [0, 0, 3, 0, 0, 0, 0, 0],
    [1, 0, 0, 0, 0, 0, 0, 0],
    [0, 0, -1, 0, 0, 0, 0, 0],
    [1],
):
    case("MaxPool", x, **explicit, explicit_paddings=paddings)
for op in ("MaxPool", "AvgPool"):
    for ksize, strides in [
        ([1, 1, 1, 2], [1, 1, 1, 2]),
        ([1, 1, 1, 3], [1, 1, 1, 3]),
        ([1, 2, 2, 2], [1, 2, 2, 2]),
        ([2, 1, 1, 1], [1, 1, 1, 1]),
        ([1, 2, 2, 1], [1, 0, 1, 1]),
        ([1, 7, 2, 1], [1, 1, 1, 1]),
        ([1, 9, 2, 1], [1, 1, 1, 1]),
        ([1, 2, 2, 1, 1], [1, 1, 1, 1]),
    ]:
        case(op, x, ksize=ksize, strides=strides, padding="VALID")
    case(op, rand((4, 4, 2)), **pairs)
    case(op, rand((1, 0, 4, 2)), **window((2, 2), (2, 2), "SAME"))
case("MaxPoolGrad", x, pooled, rand((2, 3, 3, 4)), **window((3, 2), (2, 2), "SAME"))
case(
    "AvgPoolGrad",
    i32([2, 6, 9, 4]),
    pooled,
    **window((3, 2), (2, 2), "SAME"),
    error=INVALID_ARGUMENT,
)
case("AvgPoolGrad", i32([2, 6, 7]), pooled, **window((3, 2), (2, 2), "SAME"))


def dilated_ops(x, sizes, strides, rates, padding):
    attrs = {"strides": [1, *strides, 1], "rates": [1, *rates, 1], "padding": padding}
    case("ExtractImagePatches", x, ksizes=[1, *sizes, 1], **attrs)
    structure = rand((*sizes, x.shape[3]), x.dtype)
    case("Dilation2D", x, structure, **attrs)
    spans = [(size - 1) * rate + 1 for size, rate in zip(sizes, rates, strict=True)]
    grad = rand(covered(x.shape, spans, strides, padding), x.dtype)
    case("Dilation2DBackpropInput", x, structure, grad, **attrs)
    case("Dilation2DBackpropFilter", x, structure, grad, **attrs)


for padding in ("SAME", "VALID") * 5:
    dilated_ops(rand((2, 9, 11, 3)), *rng.integers(1, 4, (3, 2)).tolist(), padding)
    sizes, strides = rng.integers(1, 4, (2, 3)).tolist()
    case(
        "ExtractVolumePatches",
        rand((2, 4, 5, 6, 2)),
        ksizes=[1, *sizes, 1],
        strides=[1, *strides, 1],
        padding=padding,
    )
for t in REALS:  # Whole numbers, so that rounding decides no ties.
    dilated_ops(rand((1, 4, 5, 2), "uint8").astype(t), (1, 1), (1, 2), (1, 1), "SAME")
dilated_ops(rand((0, 4, 5, 2)), (2, 2), (1, 1), (1, 1), "VALID")
plain = {"strides": [1, 1, 1, 1], "rates": [1, 1, 1, 1], "padding": "VALID"}
case("ExtractImagePatches", rand((1, 3, 3, 1), complex64), ksizes=[1, 2, 2, 1], **plain)
case("ExtractImagePatches", x, ksizes=[1, 2, 2, 2], **plain)
case("ExtractImagePatches", x, ksizes=[1, 9, 2, 1], **plain)
case("Dilation2D", x, rand((2, 2, 3)), **plain)
case("Dilation2D", special, rand((1, 2, 9)), **plain)
