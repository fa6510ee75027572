import pickle

import numpy as np
import pytest

import tenon


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, tenon.float32),
        ([[1, 2]], tenon.int32),
        ([1 << 40], tenon.int64),
        ([], tenon.float32),
        (True, tenon.bool),
        (1j, tenon.complex128),
        (np.float64(1.5), tenon.float64),
        (np.zeros(2, ">i2"), tenon.int16),
        (["a", b"b"], tenon.string),
    ],
)
def test_default_dtypes_are_tensorflows(value, dtype):
    tensor = tenon.constant(value)
    assert tensor.dtype is dtype
    assert tensor.shape == np.shape(value)


def test_constant_fills_and_reshapes():
    assert tenon.constant(7, shape=[2]).numpy().tolist() == [7, 7]
    assert tenon.constant([1, 2], "float64", [2, 1]).numpy().tolist() == [[1.0], [2.0]]
    with pytest.raises(TypeError, match="int32"):
        tenon.constant(1.5, tenon.int32)
    with pytest.raises(ValueError, match="int64"):
        tenon.convert_to_tensor(tenon.constant(1), tenon.int64)


def test_a_tensor_never_changes():
    source = np.array([1.0, 2.0])
    tensor = tenon.constant(source)
    source[0] = tensor.numpy()[1] = np.array(tensor)[0] = 9
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(tensor)[0] = 9
    assert tensor.numpy().tolist() == [1.0, 2.0]
    assert np.shares_memory(np.asarray(tensor), np.asarray(tensor))


def test_scalars_give_scalars():
    assert type(tenon.constant(1.5).numpy()) is np.float32
    assert tenon.constant("é\0").numpy() == "é\0".encode()
    assert (float(tenon.constant(1.5)), int(tenon.constant(2))) == (1.5, 2)


def test_dtypes():
    assert tenon.float32 == np.float32
    assert tenon.float32 != tenon.int32
    assert tenon.float32 != "nonsense"
    assert tenon.as_dtype(7) is tenon.as_dtype(bytes) is tenon.string
    for dtype in (tenon.bfloat16, tenon.qint8, tenon.string, tenon.half):
        assert tenon.as_dtype(dtype.as_numpy_dtype) is pickle.loads(pickle.dumps(dtype)) is dtype
    with pytest.raises(TypeError):
        tenon.as_dtype(None)


def test_shapes():
    shape = tenon.TensorShape([None, 3])
    assert (shape.rank, shape[1], shape[:1], str(shape)) == (2, 3, [None], "(None, 3)")
    assert (shape.num_elements(), shape[1:].num_elements()) == (None, 3)
    assert tenon.TensorShape(None).rank is None
    with pytest.raises(ValueError, match="unknown rank"):
        tenon.TensorShape(None).as_list()


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(tenon.errors.DataLossError(None, None, "why")))
    assert (type(error), str(error), error.error_code) == (tenon.errors.DataLossError, "why", 15)
