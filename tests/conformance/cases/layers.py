"""Normalisation, fused recurrent cells, CTC and quantisation."""

import numpy as np
from harness import (
    FLOATS,
    HALVES,
    INVALID_ARGUMENT,
    SPECIALS,
    array,
    case,
    f32,
    float16,
    float32,
    graph,
    i32,
    i64,
    inf,
    iota,
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    rand,
)


def defined_outputs(*outputs):
    """TensorFlow leaves the reserves uninitialised in inference and for empty images."""
    return outputs[:3]


def batch_norm(version, shape, layout="NHWC", t=float32, **attrs):
    channels = shape[layout.index("C")]
    x, scale, offset, mean = rand(shape, t), *(rand(channels) for _ in range(3))
    variance = rand(channels, low=0.5)
    attrs |= {
        "data_format": layout,
        "rtol": None if t in HALVES else 2e-4,
        "atol": None if t in HALVES else 1e-4,
    }
    post = None if attrs["is_training"] and x.size else defined_outputs
    case(f"FusedBatchNorm{version}", x, scale, offset, mean, variance, post=post, **attrs)
    attrs.pop("exponential_avg_factor", None)
    if layout.startswith("NC") and not attrs["is_training"]:

        def reference(tf, grad, x, scale, mean, variance, *_):
            """TensorFlow's kernel for this takes only channels that come last."""
            grad, x = (np.moveaxis(a, 1, -1).reshape(1, 1, -1, channels) for a in (grad, x))
            x_grad, *rest = tf.raw_ops.FusedBatchNormGrad(
                y_backprop=grad,
                x=x,
                scale=scale,
                reserve_space_1=mean,
                reserve_space_2=variance,
                epsilon=epsilon,
                is_training=False,
            )
            return np.moveaxis(x_grad.numpy().reshape(shape[0], *shape[2:], channels), -1, 1), *rest

        epsilon = attrs.get("epsilon", 1e-4)
        attrs["reference"] = reference
    reserve = [f32(0)] if version == "V3" else []
    case(
        f"FusedBatchNormGrad{version}", rand(shape, t), x, scale, mean, variance, *reserve, **attrs
    )


for training in (False, True):
    for version in ("", "V2", "V3"):
        batch_norm(version, (2, 3, 4, 13), is_training=training)
        batch_norm(version, (2, 3, 5, 7), "NCHW", is_training=training, epsilon=0.1)
    for t in HALVES:
        batch_norm("V3", (2, 3, 4, 5), t=t, is_training=training)
    batch_norm("V3", (2, 3, 2, 4, 5), "NDHWC", is_training=training, exponential_avg_factor=0.25)
    batch_norm("V3", (2, 3, 2, 4, 5), "NCDHW", is_training=training)
    batch_norm("V3", (4, 24, 24, 64), is_training=training)
    batch_norm("V3", (3, 7, 5, 3), is_training=training)
    batch_norm("V3", (1, 1, 1, 3), is_training=training)
    batch_norm("V3", (0, 2, 2, 3), is_training=training)
    x, three = rand((2, 2, 2, 3)), rand(3, low=1)
    case("FusedBatchNormV3", x, three, three, f32([]), f32([]), is_training=training)
    case("FusedBatchNormV3", x, rand(4), three, three, three, is_training=training)
    case("FusedBatchNormV3", x[0], three, three, three, three, is_training=training)
    case("FusedBatchNormGrad", x[:1], x, three, three, three, is_training=training)

for channels, radius, beta in [
    (1, 5, 0.5),
    (7, 2, 0.75),
    (64, 4, 1.0),
    (19, 0, 0.3),
    (400, 3, 1.5),
    (5, 99, 0.5),
]:
    attrs = {"depth_radius": radius, "bias": 2.0, "alpha": 0.3, "beta": beta}
    x = rand((2, 3, 2, channels))
    case("LRN", x, **attrs)
    case("LRNGrad", rand(x.shape), x, rand(x.shape), **attrs)
case("LRN", rand((1, 2, 2, 6), float16))
case("LRN", rand((0, 2, 2, 6)))
case("LRN", rand((2, 2, 6)))
case("LRN", rand((1, 2, 2, 6)), depth_radius=-1)
case("LRNGrad", rand((1, 2, 2, 6)), rand((1, 2, 2, 5)), rand((1, 2, 2, 6)))


def lstm_inputs(lead, features, cells, t=float32):
    state = (lead[-1], cells)
    shapes = [
        (*lead, features),
        state,
        state,
        (features + cells, 4 * cells),
        cells,
        cells,
        cells,
        4 * cells,
    ]
    return [rand(shape, t, -0.7, 0.7) for shape in shapes]


def states_only(*outputs):
    """Past seq_len_max, TensorFlow initialises only cs and h."""
    return outputs[1], outputs[6]


for batch, features, cells in [(1, 3, 2), (3, 5, 11), (20, 33, 32)]:
    for peephole in (False, True):
        inputs = lstm_inputs((batch,), features, cells)
        case("LSTMBlockCell", *inputs, use_peephole=peephole, cell_clip=0.5, forget_bias=0.3)
        case(
            "LSTMBlockCellGrad",
            *inputs,
            *(rand((batch, cells), low=0, high=1) for _ in range(8)),
            use_peephole=peephole,
        )
        inputs = lstm_inputs((4, batch), features, cells)
        record = [rand((4, batch, cells), low=0, high=1) for _ in range(9)]
        for version in ("", "V2"):
            case(f"BlockLSTM{version}", i64(4), *inputs, use_peephole=peephole)
            case(f"BlockLSTM{version}", i64(2), *inputs, use_peephole=peephole, post=states_only)
            case(
                f"BlockLSTMGrad{version}",
                i64(3 + peephole),
                *inputs,
                *record,
                use_peephole=peephole,
                atol=1e-4,
            )
    depth = features + cells
    shapes = [
        (batch, features),
        (batch, cells),
        (depth, 2 * cells),
        (depth, cells),
        2 * cells,
        cells,
    ]
    inputs = [rand(shape, low=-0.7, high=0.7) for shape in shapes]
    case("GRUBlockCell", *inputs)
for wrong in range(6):
    case("GRUBlockCell", *(x[1:] if i == wrong else x for i, x in enumerate(inputs)))
case("LSTMBlockCell", *lstm_inputs((2,), 3, 4, float16))
case("BlockLSTM", i64(2), *lstm_inputs((2, 2), 3, 4, float16))
case("LSTMBlockCell", *lstm_inputs((2,), 0, 4))
case("LSTMBlockCell", *lstm_inputs((0,), 3, 4))
inputs = lstm_inputs((3, 2), 3, 4)
case("BlockLSTM", i64(0), *inputs, post=states_only)
case("BlockLSTM", i64(4), *inputs, error=INVALID_ARGUMENT)
for wrong in range(1, 8):
    case(
        "BlockLSTM",
        i64(3),
        *(x[1:] if i == wrong else x for i, x in enumerate(inputs)),
        use_peephole=True,
    )


def sparse(rows):
    indices = [(b, i) for b, row in enumerate(rows) for i in range(len(row))]
    return i64(indices).reshape(-1, 2), i32([label for row in rows for label in row])


labels = sparse([[0, 1, 1, 2], [3], [2, 2, 2, 4]])
for t in FLOATS:
    logits = rand((9, 3, 5), t)
    for flag in (False, True):
        for merge in (False, True):
            # TensorFlow takes the gradient's exponentials in float32.
            case(
                "CTCLoss",
                logits,
                *labels,
                [9, 4, 7],
                preprocess_collapse_repeated=flag,
                ctc_merge_repeated=merge,
                atol=1e-5,
            )
            case(
                "CTCGreedyDecoder",
                logits,
                [9, 0, 5],
                merge_repeated=merge,
                blank_index=int(flag) - 1,
            )
            # TensorFlow adds log probabilities in float32.
            case(
                "CTCBeamSearchDecoder",
                logits,
                [9, 3, 5],
                beam_width=3 + 20 * flag,
                top_paths=3,
                merge_repeated=merge,
                atol=1e-5,
            )
        case(
            "CTCLoss", logits, *labels, [3, 0, 4], ignore_longer_outputs_than_inputs=flag, atol=1e-5
        )
logits = rand((4, 2, 3))
for rows, lengths in [
    ([[0, 0, 0], [1]], [4, 4]),  # The first has no alignment.
    ([[0], []], [4, 4]),
    ([[2, 0], [1]], [4, 4]),
    ([[-1], [1]], [4, 4]),
    ([[0], [1], [1]], [4, 4]),
    ([[0], [1]], [5, 4]),
    ([[0], [1]], [-1, 4]),
    ([[0], [1]], [4]),
]:
    case("CTCLoss", logits, *sparse(rows), lengths)
case("CTCLoss", logits, i64([[1, 0], [0, 0]]), [0, 1], [4, 4])
case("CTCGreedyDecoder", logits, [5, 1])
case("CTCGreedyDecoder", logits, [4, 1], blank_index=3)
case("CTCGreedyDecoder", logits[:0], [0, 0])
case("CTCGreedyDecoder", logits[:, :0], i32([]))
case("CTCBeamSearchDecoder", logits, [4, 0], beam_width=4, top_paths=1)
case("CTCBeamSearchDecoder", logits, [4, 1], beam_width=9, top_paths=5)
case("CTCBeamSearchDecoder", logits, [4, 4], beam_width=1, top_paths=2)
case(
    "CTCBeamSearchDecoder", rand((40, 4, 12), high=4), [40, 33, 20, 40], beam_width=10, top_paths=4
)

x = np.concatenate(
    [rand(200, low=-8, high=8), f32([0, inf, -inf]), np.arange(-50, 51, dtype=float32) / 8]
).reshape(2, 38, 4)
for low, high in [(-6.0, 6.0), (0.0, 63.75), (-0.1, 3.0), (0.5, 2.0), (-3.0, -1.0), (0.0, 0.0)]:
    for attrs in ({}, {"num_bits": 3, "narrow_range": True}):
        case("FakeQuantWithMinMaxArgs", x, min=low, max=high, **attrs)
        case("FakeQuantWithMinMaxArgsGradient", rand(x.shape), x, min=low, max=high, **attrs)
        case("FakeQuantWithMinMaxVars", x, low, high, **attrs)
        case("FakeQuantWithMinMaxVarsGradient", rand(x.shape), x, low, high, **attrs)
    case("FakeQuantWithMinMaxVarsGradient", f32(SPECIALS), f32(SPECIALS[::-1]) * 9, low, high)
    case("FakeQuantWithMinMaxArgsGradient", f32(SPECIALS), iota((7,)) * 9, min=low, max=high)
lows, highs = f32([-1, 0, -6, 1]), f32([1, 0, 2, 5])
for values in (x, x[0, 0], rand((300, 4)), rand((0, 4))):
    case("FakeQuantWithMinMaxVarsPerChannel", values, lows, highs, num_bits=4)
    case("FakeQuantWithMinMaxVarsPerChannelGradient", rand(values.shape), values, lows, highs)
case("FakeQuantWithMinMaxArgs", f32(1.3))
case("FakeQuantWithMinMaxArgs", x, num_bits=17)
case("FakeQuantWithMinMaxVars", x, lows, highs)
case("FakeQuantWithMinMaxVarsPerChannel", x, lows[:3], highs[:3])

for t in FLOATS:
    x = np.concatenate([rand(19, t), array([0.5, -0.5, 1.5, -1.5, 0], t)]).reshape(2, 3, 4)
    for attrs in (
        {},
        {"range_given": True},
        {"range_given": True, "num_bits": 3, "round_mode": "HALF_UP"},
        {"signed_input": False, "range_given": True},
        {"signed_input": False, "num_bits": 4},
        {"narrow_range": True, "num_bits": 2},
        {"num_bits": 0},
    ):
        case("QuantizeAndDequantizeV2", x, -4.0, 3.0, **attrs)

        def by_slices(tf, x, lows, highs):
            """TensorFlow's kernel rejects a given range that has an axis."""
            op = tf.raw_ops.QuantizeAndDequantizeV4
            return np.stack(
                [
                    op(input=x[:, i], input_min=lows[i], input_max=highs[i], **attrs)
                    for i in range(3)
                ],
                axis=1,
            )

        reference = by_slices if "range_given" in attrs else None
        case(
            "QuantizeAndDequantizeV4",
            x,
            [-4.0, -1, 0],
            [3.0, 1, 2],
            axis=1,
            reference=reference,
            **attrs,
        )
    case("QuantizeAndDequantizeV3", x, -1.0, 1.0, 5)
case("QuantizeAndDequantizeV2", f32([0, 0]), 0.0, 0.0)
case("QuantizeAndDequantizeV2", f32([]), 0.0, 1.0)
case("QuantizeAndDequantizeV2", x, 1.0, -1.0, range_given=True)
case("QuantizeAndDequantizeV2", x, [0.0], [1.0], axis=3)
case("QuantizeAndDequantizeV2", x, [0.0], [1.0], axis=1, range_given=True)

for t in (qint8, quint8, qint16, quint16, qint32):
    limits = np.iinfo(t[0])
    # TensorFlow overflows on the int32 levels that round up to 2^31.
    levels = array([[limits.min, 0, 1], [7, 100, min(limits.max, 2**31 - 128)]], t)
    for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        case("Dequantize", levels, -1.3, 5.0, mode=mode)

        @graph(name="Dequantize")
        def along_axis(
            tf, run
        ):  # With an axis, TensorFlow cannot build the op unless it knows the rank.
            x = tf.bitcast(run.feed(levels.view(t[0]), (2, 3)), tf.as_dtype(t.names[0]))
            run(
                tf.raw_ops.Dequantize(
                    input=x,
                    min_range=[-9.0, 0, 1],
                    max_range=[1.0, 2, 3],
                    mode=mode,
                    axis=1,
                    narrow_range=True,
                )
            )

        case("Dequantize", levels, -1.3, 5.0, mode=mode, dtype="bfloat16")
case("Dequantize", levels, [0.0], [1.0], axis=0)
case("Dequantize", levels, 0.0, 1.0, axis=2)
