import copy
import inspect
import operator
import pickle

import numpy as np
import pytest
from both import tf

InvalidArgument = tf.errors.InvalidArgumentError


def described(tensor):
    return tensor.dtype.name, np.asarray(tensor).tolist()


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([1, 2.5], None, ("float32", [1, 2.5])),
        ([[1], [True]], None, ("int32", [[1], [1]])),
        ((1, 2**40), None, ("int64", [1, 2**40])),
        ([[], []], None, ("float32", [[], []])),
        ([tf.TensorShape([2]), [tf.compat.v1.Dimension(3)]], None, ("int32", [[2], [3]])),
        (np.float64(1.5), "float32", ("float32", 1.5)),
        (np.arange(4.0)[::2], None, ("float64", [0, 2])),
        (range(2), None, ("int32", [0, 1])),
        ([1j], None, ("complex128", [1j])),
        (["é", b"\0"], None, ("string", ["é".encode(), b"\0"])),
        (np.array([["a"]]), None, ("string", [[b"a"]])),
        (np.int64(1), None, ("int64", 1)),
        (np.arange(4, dtype=">i2")[::2], None, ("int16", [0, 2])),
        ([np.int64(1)], None, ("int32", [1])),
        ([np.float64(1), 2], None, ("float64", [1, 2])),
        ([1.0, np.float64(2)], None, ("float32", [1, 2])),
        ([np.ones(1), [2]], None, ("float64", [[1], [2]])),
        (list(range(40)), "float64", ("float64", list(range(40)))),
        (True, "float32", ("float32", 1)),
        ([300, -1], "uint8", ("uint8", [44, 255])),
        ([-3], "int16", ("int16", [-3])),
        (2**63, "uint64", ("uint64", 2**63)),
        (2**70, "float32", ("float32", 2**70)),
        (1e40, "float32", ("float32", np.inf)),
        ([0.5], "bfloat16", ("bfloat16", [0.5])),
        (1, "complex64", ("complex64", 1)),
        (np.array([1.5]), "int32", ("int32", [1])),
        ([], "string", ("string", [])),
    ],
)
def test_conversion(value, dtype, expected):
    dtype = dtype and tf.as_dtype(dtype)
    assert described(tf.constant(value, dtype)) == expected
    assert described(tf.convert_to_tensor(value, dtype)) == expected


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (1.0, tf.int32, TypeError),
        (1, tf.bool, TypeError),
        (1, tf.string, TypeError),
        ("a", tf.float32, TypeError),
        (1j, tf.float32, TypeError),
        (None, None, ValueError),
        ([None], tf.float32, ValueError),
        ({}, None, ValueError),
        ([True, 1], None, ValueError),
        ([1, "a"], None, ValueError),
        ([[1], [2, 3]], None, ValueError),
        ([[1], 2], tf.int32, ValueError),
        ([1, [2]], None, ValueError),
        (2**63, None, ValueError),
        (1e40, None, ValueError),
        (np.array([1], object), None, ValueError),
    ],
)
def test_what_does_not_convert(value, dtype, error):
    with pytest.raises(error):
        tf.constant(value, dtype)


def test_tensors_keep_their_dtype():
    one = tf.constant(1)
    assert tf.convert_to_tensor(one, dtype_hint=tf.float32) is one
    assert tf.convert_to_tensor(1, dtype_hint=tf.float32).dtype == tf.float32
    assert tf.convert_to_tensor(1.5, dtype_hint=tf.int32).dtype == tf.float32
    with pytest.raises(ValueError):
        tf.convert_to_tensor(one, tf.float32)
    with pytest.raises(TypeError):
        tf.constant(one, tf.float32)


def test_lists_of_tensors_are_stacked():
    wide = tf.constant(1, tf.int64)
    assert described(tf.convert_to_tensor([[wide, 2], [3, 4]])) == ("int64", [[1, 2], [3, 4]])
    assert described(tf.convert_to_tensor([wide], tf.float32)) == ("float32", [1])
    assert described(tf.convert_to_tensor(tf.TensorShape([2, 3]))) == ("int32", [2, 3])
    with pytest.raises(ValueError):
        tf.convert_to_tensor(tf.TensorShape([None]))


def test_constant_with_a_shape():
    assert described(tf.constant("a", shape=[2])) == ("string", [b"a", b"a"])
    assert described(tf.constant([1, 2], shape=(2, 1))) == ("int32", [[1], [2]])
    with pytest.raises(TypeError):
        tf.constant([1, 2], shape=[3])


def test_other_classes_can_convert():
    class Registered:
        pass

    class Protocol:
        def __tf_tensor__(self, dtype=None, name=None):
            return tf.constant(3, dtype)

    tf.register_tensor_conversion_function(
        Registered, lambda value, dtype=None, name=None, as_ref=False: tf.constant(2, dtype)
    )
    assert described(tf.constant(1.0) + Registered()) == ("float32", 3)
    assert described(tf.convert_to_tensor(Protocol())) == ("int32", 3)


A, B = np.array([[7, -3], [4, 9]]), np.array([2, 5])


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod pow lt le gt ge eq ne".split())
def test_binary_operators(name, dtype):
    apply = getattr(operator, name)
    a, b = A.astype(dtype), B.astype(dtype)
    for x, y in [
        (tf.constant(a), tf.constant(b)),
        (tf.Variable(a), B.tolist()),
        (A, tf.constant(b)),
        (A.tolist(), tf.Variable(b)),
    ]:
        result = apply(x, y)
        assert isinstance(result, tf.Tensor)
        assert result.dtype == apply(a, b).dtype
        np.testing.assert_allclose(result, apply(a, b), rtol=1e-6)


def test_other_operators():
    x, flags = tf.constant([6, -3]), tf.constant([True, False])
    assert [described(y)[1] for y in (-x, abs(x), ~x, x & 3, 1 | x, x ^ 1)] == [
        [-6, 3], [6, 3], [-7, 2], [2, 1], [7, -3], [7, -4]
    ]  # fmt: skip
    assert [described(y)[1] for y in (~flags, flags & True, True | flags, flags ^ True)] == [
        [False, True], [True, False], [True, True], [False, True]
    ]  # fmt: skip
    assert described(abs(tf.constant(3 + 4j))) == ("float64", 5)
    assert described(tf.constant(1, tf.int8) / 2) == ("float32", 0.5)
    assert described("a" + tf.constant("b") + "c") == ("string", b"abc")
    assert described(np.float64(2) * tf.constant(1.5)) == ("float32", 3)
    assert described(tf.constant(A, tf.float32) @ A) == ("float32", (A @ A).tolist())
    assert described(A @ tf.constant([A], tf.float32)) == ("float32", [(A @ A).tolist()])


def test_operators_do_not_promote():
    one = tf.constant(1)
    for bad, error in [
        (lambda: one + 1.5, InvalidArgument),
        (lambda: one * tf.constant(1.0), InvalidArgument),
        (lambda: 1.5 * one, TypeError),
        (lambda: one / 2.0, TypeError),
        (lambda: one < 1.5, TypeError),
        (lambda: one + None, ValueError),
        (lambda: tf.constant([1, 2]) + tf.constant([1, 2, 3]), InvalidArgument),
    ]:
        with pytest.raises(error):
            bad()


def test_another_class_may_take_over_an_operator():
    class Other:
        def __radd__(self, tensor):
            return "mine"

    assert tf.constant(1) + Other() == "mine"


def test_equality_and_hashing():
    x, y = tf.constant([1, 2]), tf.constant([1, 2])
    assert described(x == [1, 2, 3]) == ("bool", False)
    assert operator.eq(x, None) is False
    with pytest.raises(TypeError, match="ref"):
        hash(x)
    assert {x.ref(): 1, y.ref(): 2, x.ref(): 3} == {x.ref(): 3, y.ref(): 2}
    assert x.ref().deref() is x


CUBE = np.arange(24, dtype=np.int32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "key",
    [
        *(1, -1, np.int64(1), (), None, ..., np.s_[1, 2, 3], np.s_[::-1], np.s_[:, 1:, ::2]),
        *(np.s_[..., -1], np.s_[None, 0, ..., None, 1:3], np.s_[: 2**40], np.s_[5:]),
    ],
    ids=str,
)
def test_slicing(key):
    assert described(tf.constant(CUBE)[key]) == ("int32", CUBE[key].tolist())


def test_slicing_by_tensors():
    cube, one, three = tf.constant(CUBE), tf.constant(1), tf.constant(3)
    assert cube[tf.constant(1, tf.int64) :].shape == [1, 3, 4]
    assert cube[one, one:, :three].numpy().tolist() == CUBE[1, 1:, :3].tolist()
    for mask in (CUBE % 5 == 0, CUBE[..., 0] > 8, np.array([False, True])):
        assert cube[tf.constant(mask)].numpy().tolist() == CUBE[mask].tolist()
        assert cube[mask].numpy().tolist() == CUBE[mask].tolist()
    for key, error in [(1.0, TypeError), (B, TypeError), (True, ValueError), (2, InvalidArgument)]:
        with pytest.raises(error):
            cube[key]


def test_python_protocols():
    matrix, two = tf.constant(A), tf.constant(2)
    assert [row.numpy().tolist() for row in matrix] == A.tolist()
    assert (len(matrix), matrix.ndim, "abc"[two], float(two), complex(two)) == (2, 2, "c", 2, 2)
    assert two and not tf.constant([0])
    assert memoryview(tf.constant([1.5])).tolist() == [1.5]
    for clone in (copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert described(clone(matrix)) == described(matrix)
    for bad, error in [
        (lambda: len(two), TypeError),
        (lambda: iter(two), TypeError),
        (lambda: bool(matrix), ValueError),
        (lambda: two.op, AttributeError),
        (lambda: matrix.set_shape([3, None]), ValueError),
    ]:
        with pytest.raises(error):
            bad()


def test_text():
    assert repr(tf.constant(1)) == "<tf.Tensor: shape=(), dtype=int32, numpy=1>"
    assert str(tf.constant([1.0, 2])) == "tf.Tensor([1. 2.], shape=(2,), dtype=float32)"
    assert str(tf.constant("a")) == "tf.Tensor(b'a', shape=(), dtype=string)"
    assert str(tf.constant(0.1)) == "tf.Tensor(0.1, shape=(), dtype=float32)"
    assert repr(tf.constant(A)) == f"<tf.Tensor: shape=(2, 2), dtype=int64, numpy=\n{A!r}>"
    assert f"{tf.constant(1.5):.2f} {tf.constant([1, 2])}" == "1.50 [1 2]"
    assert (repr(tf.int8), str(tf.int8)) == ("tf.int8", "<dtype: 'int8'>")


def test_dlpack():
    tensor = tf.constant(A, tf.float32)
    capsule = tf.experimental.dlpack.to_dlpack(tensor)
    assert described(tf.experimental.dlpack.from_dlpack(capsule)) == described(tensor)
    with pytest.raises(InvalidArgument):
        tf.experimental.dlpack.from_dlpack(capsule)


def test_dtypes():
    assert (tf.as_dtype(float), tf.as_dtype("half"), tf.DType(9)) == (tf.float32, tf.half, tf.int64)
    assert (tf.int8.min, tf.uint16.max, tf.float16.max, tf.bfloat16.size) == (-128, 65535, 65504, 2)
    assert tf.bfloat16.is_floating and tf.uint8.is_unsigned and not tf.qint8.is_integer
    assert (tf.complex64.real_dtype, tf.as_dtype(101).base_dtype) == (tf.float32, tf.float32)
    with pytest.raises(TypeError):
        _ = tf.string.max


def test_shapes():
    shape, unknown = tf.TensorShape([None, 3]), tf.TensorShape(None)
    assert ([1] + shape + [4]).as_list() == [1, None, 3, 4]
    assert shape.merge_with([2, None]) == (2, 3)
    assert shape.most_specific_compatible_shape([2, 4]) == [None, None]
    assert (unknown.with_rank(1), unknown[1:3], tf.TensorShape(3)) == ([None], [None, None], [3])
    assert shape.is_subtype_of(unknown) and not unknown.is_subtype_of(shape)
    assert [dim.value for dim in shape.dims] == [None, 3]
    for bad, error in [
        (lambda: shape.merge_with([2, 4]), ValueError),
        (lambda: shape.with_rank_at_least(3), ValueError),
        (lambda: len(unknown), ValueError),
        (lambda: tf.TensorShape([-1]), ValueError),
        (lambda: tf.TensorShape([1.0]), TypeError),
    ]:
        with pytest.raises(error):
            bad()


def test_version_1_dimensions():
    tf.compat.v1.disable_v2_tensorshape()
    try:
        shape = tf.constant(A).shape
        assert [shape[0].value, *(dim.value for dim in shape)] == [2, 2, 2]
        assert tf.reshape(A, [shape[0] * shape[1]]).shape.as_list() == [4]
    finally:
        tf.compat.v1.enable_v2_tensorshape()


def test_specs():
    spec, exact = tf.TensorSpec([None, 2], tf.int64), tf.TensorSpec.from_tensor(tf.constant(A))
    assert repr(spec) == "TensorSpec(shape=(None, 2), dtype=tf.int64, name=None)"
    assert spec.is_compatible_with(tf.constant(A)) and not spec.is_compatible_with(tf.constant(B))
    assert exact.is_subtype_of(spec) and not spec.is_subtype_of(exact)
    assert exact.most_specific_common_supertype([tf.TensorSpec([3, 2], tf.int64)]) == spec
    assert spec.most_specific_common_supertype([tf.TensorSpec([3, 2])]) is None
    assert tf.type_spec_from_value(A) == pickle.loads(pickle.dumps(exact)) == exact


def test_sparse_tensors():
    sparse = tf.SparseTensor([[0, 1], [1, 0]], [2, 4], [2, 2])
    assert (sparse.shape, sparse.dtype, sparse.indices.dtype) == ([2, 2], tf.int32, tf.int64)
    assert described((sparse * [10, 100]).values) == ("int32", [200, 40])
    assert described((sparse / 8).values) == ("float64", [0.25, 0.5])
    assert tf.type_spec_from_value(sparse) == tf.SparseTensorSpec([2, 2], tf.int32)
    parts = tf.nest.flatten({"a": sparse}, expand_composites=True)
    parts[1] = -parts[1]
    rebuilt = tf.nest.pack_sequence_as({"a": sparse}, parts, expand_composites=True)["a"]
    assert described(rebuilt.values) == ("int32", [-2, -4])
    with pytest.raises(ValueError):
        tf.SparseTensor([[0, 1]], [2, 4], [2, 2])


def test_indexed_slices():
    slices = tf.IndexedSlices(tf.constant([[1], [2]]), tf.constant([2, 2]), tf.constant([3, 1]))
    assert slices.shape == [3, 1]
    assert described(tf.constant(10) + -slices) == ("int32", [[10], [10], [7]])
    with pytest.raises(ValueError):
        tf.convert_to_tensor(tf.IndexedSlices(slices.values, slices.indices))


def test_raw_ops_return_conventions():
    unique = tf.raw_ops.Unique(x=[5, 6, 5], out_idx=tf.int64)
    assert (unique._fields, described(unique.idx)) == (("y", "idx"), ("int64", [0, 1, 0]))
    for count in (1, 20, 2):
        parts = tf.raw_ops.Split(axis=0, value=np.arange(20), num_split=count)
        assert (type(parts), len(parts), parts[-1][-1]) == (list, count, 19)
    assert tf.raw_ops.NoOp() is None
    same = tf.raw_ops.IdentityN(input=[1, "a"])
    assert [described(x) for x in same] == [("int32", 1), ("string", b"a")]
    stitched = tf.raw_ops.DynamicStitch(indices=[[1], [0]], data=[[1.0], [2]])
    assert described(stitched) == ("float32", [2, 1])
    split = tf.raw_ops.SparseSplit(
        split_dim=0, indices=[[0], [3]], values=[7, 8], shape=[4], num_split=2
    )
    assert [described(x) for x in split.output_values] == [("int32", [7]), ("int32", [8])]


def test_raw_ops_infer_dtypes_and_take_attributes():
    assert described(tf.raw_ops.AddV2(x=1, y=tf.constant(2.0))) == ("float32", 3)
    assert described(tf.raw_ops.AddV2(x=np.array(1.0), y=2)) == ("float64", 3)
    assert described(tf.raw_ops.AddN(inputs=[1] * 19 + [tf.Variable(1.0)])) == ("float32", 20)
    assert described(tf.raw_ops.Sum(input=[1.0], axis=[], keep_dims=None)) == ("float32", [1])
    assert described(tf.raw_ops.Cast(x=1, DstT=np.float16)) == ("float16", 1)
    for axis in (1, np.int64(0), 1, tf.constant(0)):
        assert tf.raw_ops.Pack(values=[B], axis=axis).shape == np.stack([B], int(axis)).shape


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: tf.raw_ops.AddV2(1, 2), TypeError),
        (lambda: tf.raw_ops.AddV2(x=1), TypeError),
        (lambda: tf.raw_ops.AddV2(x=1, y=2, z=3), TypeError),
        (lambda: tf.raw_ops.AddV2(x=1, y=2.5), TypeError),
        (lambda: tf.raw_ops.Sum(input=[1], axis=0, keep_dims=1), TypeError),
        (lambda: tf.raw_ops.Sqrt(x=4), InvalidArgument),
        (lambda: tf.raw_ops.LogicalNot(x=tf.constant(1)), InvalidArgument),
        (lambda: tf.raw_ops.Assign(ref=1, value=1), RuntimeError),
        (lambda: tf.raw_ops.NoSuchOp, AttributeError),
    ],
)
def test_raw_ops_refuse(call, error):
    with pytest.raises(error):
        call()


def test_raw_ops_have_signatures():
    assert str(inspect.signature(tf.raw_ops.Squeeze)).count("axis=[]") == 1
    assert inspect.signature(tf.raw_ops.LeakyRelu).parameters["alpha"].default == 0.2
    assert "transpose_a" in tf.raw_ops.MatMul.__doc__


def test_devices():
    assert tf.config.list_physical_devices("CPU") == [("/physical_device:CPU:0", "CPU")]
    assert tf.config.list_logical_devices("CPU") == [("/device:CPU:0", "CPU")]
    assert tf.constant(1).device == "/job:localhost/replica:0/task:0/device:CPU:0"
