"""Attributes that older versions and siblings of an op share with it, but seldom set."""

from harness import case, f32, graph, i32, i64, int32, iota, rand, strings

for op in ("BatchMatMul", "BatchMatMulV3"):
    out = {"Tout": "float32"} if op == "BatchMatMulV3" else {}
    case(op, rand((2, 4, 3)), rand((2, 4, 5)), adj_x=True, grad_x=True, **out)
    case(op, rand((2, 3, 4)), rand((2, 5, 4)), adj_y=True, grad_y=True, **out)

for op, attrs in (("BlockLSTM", {"forget_bias": 0.3}), ("BlockLSTMV2", {})):
    states, peepholes = [rand((2, 4)), rand((2, 4))], [rand((4,)) for _ in range(3)]
    weights, bias = rand((7, 16)), rand((16,))
    case(op, 3, rand((3, 2, 3)), *states, weights, *peepholes, bias, cell_clip=0.4, **attrs)

for op in ("FusedBatchNorm", "FusedBatchNormV2"):
    statistics = [rand((3,), low=0.5) for _ in range(4)]
    case(op, rand((2, 2, 4, 3)), *statistics, exponential_avg_factor=0.25)

low, high = f32([-1, 0, -0.5]), f32([1, 1.5, 0])
case("FakeQuantWithMinMaxVarsPerChannel", rand((4, 3)), low, high, num_bits=3, narrow_range=True)
case("QuantizeAndDequantizeV2", rand((2, 3, 4)), low, high, axis=1)

# TensorFlow's CPU kernels do not dilate these; its Python functions rearrange the input instead.
case(
    "DepthwiseConv2dNative",
    rand((1, 7, 8, 3)),
    rand((3, 2, 3, 2)),
    strides=[1, 1, 1, 1],
    padding="SAME",
    dilations=[1, 2, 3, 1],
    reference=lambda tf, x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME", dilations=[2, 3]),
)
case(
    "Conv3D",
    rand((1, 5, 6, 7, 2)),
    rand((2, 3, 2, 2, 3)),
    strides=[1, 1, 1, 1, 1],
    padding="SAME",
    dilations=[1, 2, 1, 3, 1],
    reference=lambda tf, x, w: tf.nn.convolution(x, w, padding="SAME", dilations=[2, 1, 3]),
)

case("MaxPoolV2", rand((1, 5, 6, 2)), [1, 2, 3, 1], [1, 2, 1, 1], padding="VALID")
case(
    "MaxPoolV2",
    rand((1, 2, 5, 6)),
    [1, 1, 2, 3],
    [1, 1, 2, 1],
    padding="SAME",
    data_format="NCHW",
    reference=lambda tf, x, *_: tf.transpose(
        tf.nn.max_pool2d(tf.transpose(x, [0, 2, 3, 1]), [2, 3], [2, 1], "SAME"), [0, 3, 1, 2]
    ),
)

slicing = [4, 5, 6], [1, 2, 3], [3, 4, 5], [1, 1, 1]
case("StridedSliceGrad", *slicing, rand((3, 3, 2)), begin_mask=1, end_mask=2)
case("StridedSliceGrad", *slicing, rand((4, 2, 2)), ellipsis_mask=1)
case("StridedSliceGrad", *slicing, rand((1, 2, 6)), new_axis_mask=1, shrink_axis_mask=2)

for op in ("TensorScatterMax", "TensorScatterMin", "TensorScatterSub", "TensorScatterUpdate"):
    case(op, rand((4, 2)), [[1], [7], [-1], [3]], rand((4, 2)), bad_indices_policy="IGNORE")

case("TensorSummary", iota((3,), int32), description="d", labels=["a"], display_name="n")

damaged = strings([b"a\xffb\x01", b"\xe2\x82"])
for errors in ("replace", "ignore", "strict"):
    options = {"errors": errors, "replacement_char": 63}
    case(
        "UnicodeDecode", damaged, input_encoding="UTF-8", replace_control_characters=True, **options
    )
    case(
        "UnicodeEncode",
        i32([97, 0xD800, 0x110000]),
        i64([0, 3]),
        output_encoding="UTF-8",
        **options,
    )
    case(
        "UnicodeTranscode", damaged, input_encoding="UTF-8", output_encoding="UTF-32-BE", **options
    )


@graph
def image_channels(tf, run):
    pixels = rand((5, 6, 3), "uint8", 0, 255)
    for file in (tf.io.encode_png(pixels), tf.io.encode_jpeg(pixels)):
        run([tf.raw_ops.DecodeImage(contents=file, channels=count) for count in (1, 3)])
    run(tf.io.decode_jpeg(tf.io.encode_jpeg(pixels[..., :1], format="grayscale")))


@graph(v1=True)
def scatters_that_skip_bad_indices(tf, run):
    ops = tf.raw_ops
    by_reference = tf.compat.v1.Variable(iota((4,)))
    by_handle = tf.compat.v1.Variable(iota((4,)), use_resource=True)
    run([by_reference.initializer, by_handle.initializer])
    arguments = {"indices": [[1], [9]], "updates": [5.0, 6.0], "bad_indices_policy": "IGNORE"}
    for scatter in (ops.ScatterNdUpdate, ops.ScatterNdAdd):
        run(scatter(ref=by_reference, **arguments))
    for scatter in (ops.ResourceScatterNdUpdate, ops.ResourceScatterNdAdd):
        run(scatter(ref=by_handle.handle, **arguments))
        run(by_handle.read_value())


@graph(v1=True, repeat=1)
def state_is_shared_by_container_and_name(tf, run):
    ops, types = tf.raw_ops, {"key_dtype": tf.int64, "value_dtype": tf.int64}
    places = [
        {"name": "first", "container": "a", "use_node_name_sharing": True},
        {"container": "a", "shared_name": "first"},
        {"container": "b", "shared_name": "first"},
        {"container": "a"},
    ]
    tables = [ops.MutableHashTableV2(**types, **place) for place in places]
    run(ops.LookupTableInsertV2(table_handle=tables[0], keys=i64([1]), values=i64([2])))
    run([ops.LookupTableSizeV2(table_handle=table) for table in tables])
    variables = [
        ops.VariableV2(shape=[], dtype=tf.float32, container=container, shared_name="v")
        for container in "aab"
    ]
    run(ops.Assign(ref=variables[0], value=1.0))
    run([ops.IsVariableInitialized(ref=variable) for variable in variables])


@graph(v1=True, repeat=1)
def vocabulary_options(tf, run):
    ops = tf.raw_ops
    table = ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64, shared_name="words")
    file = run.path("words", "x,a\ny,b\nz,c\n")
    options = {"key_index": 1, "value_index": -1, "vocab_size": 2, "delimiter": ",", "offset": 5}
    run(ops.InitializeTableFromTextFile(table_handle=table, filename=file, **options))
    run(ops.LookupTableFind(table_handle=table, keys=["a", "b", "c"], default_value=i64(-1)))
