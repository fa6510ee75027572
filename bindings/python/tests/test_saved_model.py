import gc
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon
from tenon import errors

MODELS = Path(__file__).parents[3] / "tests/models"
NUMBERS = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
complex64 complex128""".split()


@pytest.fixture
def sampler():
    return tenon.saved_model.load(MODELS / "sampler").signatures


@pytest.mark.parametrize("options", [{}, {"threads": 1}, {"optimize": False}, {"tags": "serve"}])
def test_serving(options):
    serve = tenon.saved_model.load(MODELS / "sampler", **options).signatures["serving_default"]
    gc.collect()
    for batch in (1, 5, 0, 5, 5):
        outputs = serve(x=np.ones((batch, 3), np.float32))
        assert outputs["y"].numpy().tolist() == [[9.5, 11.5]] * batch
        assert (outputs["y"].shape, outputs["largest"].dtype) == ([batch, 2], tenon.int64)


def test_a_signature_describes_itself(sampler):
    serve = sampler["serving_default"]
    assert serve.structured_input_signature == ((), {"x": tenon.TensorSpec([None, 3], name="x")})
    assert serve.structured_outputs["largest"] == tenon.TensorSpec([None], "int64", "largest")
    assert sampler["echo_bool"].structured_outputs["y"].shape.rank is None
    assert sampler["count"].structured_outputs["reached"].shape == []
    assert "x: float32(None, 3)" in repr(serve)


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (1,) * 9])
def test_every_dtype_passes_through(sampler, name, shape):
    x = (
        np.arange(np.prod(shape, dtype=int))
        .reshape(shape)
        .astype(tenon.as_dtype(name).as_numpy_dtype)
    )
    y = np.asarray(sampler[f"echo_{name}"](x=x)["y"])
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())
    assert not np.shares_memory(x, y)


GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    "x",
    [
        GRID.tolist(),
        GRID.astype(int).tolist(),
        GRID.astype(np.float64),
        GRID.astype(">f4"),
        np.asfortranarray(GRID),
        np.repeat(GRID, 2, axis=1)[:, ::2],
        np.frombuffer(GRID.tobytes(), np.float32).reshape(2, 3),
        np.frombuffer(b"x" + GRID.tobytes(), np.float32, offset=1).reshape(2, 3),
        tenon.constant(GRID),
    ],
    ids="list ints float64 big_endian fortran strided read_only unaligned tensor".split(),
)
def test_inputs_are_converted(sampler, x):
    assert sampler["echo_float32"](x=x)["y"].numpy().tolist() == GRID.tolist()
    assert sampler["echo_float32"](x)["y"].numpy().tolist() == GRID.tolist()


def test_strings(sampler):
    echo = sampler["echo_string"]
    expected = [[b"", b"\xff\0"], ["é".encode(), b"long" * 50]]
    assert echo(x=np.array(expected, object))["y"].numpy().tolist() == expected
    assert echo(x=[["", b"\xff\0"], ["é", "long" * 50]])["y"].numpy().tolist() == expected
    assert echo(x=np.array(["é", "ab"]))["y"].numpy().tolist() == ["é".encode(), b"ab"]
    assert echo(x="one")["y"].numpy() == b"one"


def test_numpy_passes_without_copies(sampler):
    x = np.zeros(1 << 20, np.float32)
    tracemalloc.start()
    y = np.asarray(sampler["echo_float32"](x=x)["y"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y.nbytes == x.nbytes
    assert peak < x.nbytes / 100


def test_results_and_state_are_separate(sampler):
    amount = np.array(2, np.float32)
    first = sampler["accumulate"](amount=amount)["total"]
    amount[...] = 5
    assert (sampler["accumulate"](amount=amount)["total"].numpy(), first.numpy()) == (7, 2)


@pytest.mark.parametrize(
    ("key", "args", "kwargs", "message"),
    [
        ("subtract", (), {"a": [1.0], "c": [1.0]}, "no input 'c'; its inputs are 'a', 'b'"),
        ("subtract", ([1.0], [1.0]), {}, "by name: 'a', 'b'"),
        ("echo_int32", (), {"x": [1.5]}, "'x': expected int32, but got float64"),
        ("echo_float32", (), {"x": ["a"]}, "'x': expected float32"),
        ("echo_float32", (), {"x": None}, "'x': expected float32"),
        ("echo_float32", (), {"x": [[1], [2, 3]]}, "'x'"),
        ("echo_string", (), {"x": np.array([b"a", 1], object)}, "'x': expected str or bytes"),
        ("echo_float32", (), {"x": tenon.constant(1)}, "needs float32 for 'x', but got int32"),
    ],
)
def test_bad_arguments(sampler, key, args, kwargs, message):
    with pytest.raises(errors.InvalidArgumentError, match=message) as raised:
        sampler[key](*args, **kwargs)
    assert isinstance(raised.value, TypeError)


def test_a_failed_run_names_its_cause_and_the_next_one_works(sampler):
    with pytest.raises(
        errors.InvalidArgumentError, match=r"'x' should have shape \[\?,3\].*\[1,2\]"
    ):
        sampler["serving_default"](x=[[1, 2]])
    with pytest.raises(errors.InvalidArgumentError, match="'x' is missing"):
        sampler["serving_default"]()
    assert sampler["serving_default"](x=[[1, 1, 1]])["y"].numpy().tolist() == [[9.5, 11.5]]


def test_a_wrong_key_lists_the_right_ones(sampler):
    with pytest.raises(errors.NotFoundError, match=r"'predict'.*'serving_default'"):
        sampler["predict"]
    with pytest.raises(KeyError):
        sampler["predict"]
    assert "predict" not in sampler
    assert sampler.get("predict") is None


def test_tags():
    legacy = MODELS / "legacy"
    assert tenon.saved_model.tag_sets(legacy) == [["serve"], ["eval", "cpu"]]
    assert list(tenon.saved_model.load(legacy, ["cpu", "eval"]).signatures) == ["scores"]
    with pytest.raises(errors.NotFoundError, match="eval"):
        tenon.saved_model.load(legacy, "train")


def test_the_only_meta_graph_needs_no_tags(tmp_path):
    (tmp_path / "saved_model.pbtxt").write_text('meta_graphs { meta_info_def { tags: "train" } }')
    assert not tenon.saved_model.load(tmp_path).signatures


def test_version_1_signatures():
    signatures = tenon.saved_model.load(MODELS / "legacy").signatures
    assert signatures["serving_default"](x=[3])["y"].numpy().tolist() == [6]
    assert signatures["serving_default"](x=[3], scale=3)["y"].numpy().tolist() == [9]
    parts = {"s/indices": [[0, 3]], "s/values": [2], "s/dense_shape": [1, 4]}
    assert signatures["sparse"](**parts)["negated/values"].numpy().tolist() == [-2]
    assert signatures["callback"].unsupported_ops() == ["EagerPyFunc", "PyFunc"]
    with pytest.raises(errors.OpError, match="PyFunc"):
        signatures["callback"](x=[3])


def test_two_names_for_one_tensor():
    aliased = tenon.saved_model.load(MODELS / "legacy").signatures["aliased"]
    assert (
        aliased(b=[3])["y"].numpy().tolist() == aliased(a=[3], b=[3])["y"].numpy().tolist() == [6]
    )
    with pytest.raises(errors.InvalidArgumentError, match="different values"):
        aliased(a=[3], b=[4])


def test_damaged_models(tmp_path):
    with pytest.raises(errors.NotFoundError, match="absent"):
        tenon.saved_model.load(tmp_path / "absent")
    model = shutil.copytree(MODELS / "sampler", tmp_path / "é [1]")
    weights = next(model.glob("variables/*.data-*"))
    weights.write_bytes(bytes(weights.stat().st_size))
    with pytest.raises(errors.DataLossError, match="checksum"):
        tenon.saved_model.load(model)


def test_close():
    with tenon.saved_model.load(MODELS / "sampler") as model:
        result = model.signatures["echo_int32"](x=[1])["y"]
    model.close()
    assert result.numpy().tolist() == [1]
    with pytest.raises(errors.CancelledError, match="closed"):
        model.signatures["echo_int32"](x=[1])


def test_many_threads(sampler):
    def serve(value):
        return sampler["serving_default"](x=np.full((value, 3), value, np.float32))["y"].numpy()

    with ThreadPoolExecutor(8) as pool:
        sizes = [1, 2, 3, 40] * 100
        for value, y in zip(sizes, pool.map(serve, sizes)):
            assert y.tolist() == [[9 * value + 0.5, 12 * value - 0.5]] * value


def test_a_run_releases_the_gil(sampler):
    # With switching off, this thread gets its turn only if the other gives up the GIL.
    turn_taken = []
    limit = np.array(1000, np.int64)

    def run_until_the_turn_is_taken():
        for _ in range(100_000):
            sampler["count"](limit=limit)
            if turn_taken:
                turn_taken.append("seen")
                return

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=run_until_the_turn_is_taken)
        thread.start()
        turn_taken.append("taken")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert turn_taken == ["taken", "seen"]


@pytest.mark.parametrize("imports", ["tenon, tensorflow", "tensorflow, tenon"])
def test_it_shares_a_process_with_tensorflow(imports):
    script = f"""
import {imports}
for library in (tenon, tensorflow):
    model = library.saved_model.load({str(MODELS / "sampler")!r})
    outputs = model.signatures["serving_default"](x=library.constant([[1.0, 1, 1]]))
    print(outputs["y"].numpy().tolist())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "[[9.5, 11.5]]\n" * 2), result.stderr


def test_a_composite_goes_whole():
    negate = tenon.saved_model.load(MODELS / "legacy").signatures["sparse"]
    sparse = tenon.SparseTensor([[0, 3]], [2.0], [1, 4])
    for call in (negate, tenon.function(lambda s: {"negated": negate(s=s)["negated"]})):
        assert tenon.sparse.to_dense(call(s=sparse)["negated"]).numpy().tolist() == [[0, 0, 0, -2]]


def test_objects_outlast_the_directory_but_not_closing(tmp_path):
    model = tenon.saved_model.load(shutil.copytree(MODELS / "sampler", tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    serve = model.signatures["serving_default"]
    assert [3, 2] in [each.shape for each in serve.variables]
    model.close()
    with tenon.GradientTape(), pytest.raises(errors.CancelledError, match="closed"):
        serve(x=[[1, 1, 1]])


def test_optional_inputs_of_a_traced_signature():
    serve = tenon.saved_model.load(MODELS / "legacy").signatures["serving_default"]
    traced = tenon.function(lambda: (serve(x=[3])["y"], serve(x=[3], scale=3)["y"]))
    assert [each.numpy().tolist() for each in traced()] == [[6], [9]]


def test_references_change_in_order_under_a_tape(tmp_path):
    v1 = tenon.compat.v1
    with tenon.Graph().as_default(), v1.Session() as session:
        step, total = v1.placeholder("float32", []), v1.Variable([0.0, 0], use_resource=False)
        with tenon.control_dependencies([v1.scatter_add(total, [1], [step])]):
            after = tenon.identity(total.op.outputs[0])
        session.run(total.initializer)
        v1.saved_model.simple_save(session, tmp_path, {"step": step}, {"total": after})
    add = tenon.saved_model.load(tmp_path).signatures["serving_default"]
    with tenon.GradientTape():
        assert add(step=2)["total"].numpy().tolist() == [0, 2]
    assert add(step=3)["total"].numpy().tolist() == [0, 5]


def test_a_call_of_python_cannot_be_saved(tmp_path):
    root = tenon.Module()
    root.f = tenon.function(lambda: tenon.py_function(lambda: 1, [], "int32"), input_signature=[])
    with pytest.raises(ValueError, match="Python function"):
        tenon.saved_model.save(root, tmp_path)
