"""What is wrong with a model's files is named, in the same words from C, Python and the command."""

import os
import shutil
import zipfile

import numpy as np
import pytest
from guests import MODELS, SAMPLER, command, figures, host, output

import tenon
from tenon import errors

GRAPH, INDEX = "saved_model.pb", "variables/variables.index"
DATA = "variables/variables.data-00000-of-00001"
PAGE = b"\n\n  \r\n<!DocType HTML>\n"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5" * 64 + b"\nsize 9\n"
HDF5 = b"\x89HDF\r\n\x1a\n" + bytes(100)
TFLITE = b"\x1c\0\0\0TFL3" + bytes(100)
ONNX = b"\x08\x08\x12\x07tf2onnx\x1a\x041.16"
v1 = tenon.compat.v1


def cut(data):
    return data[: len(data) * 2 // 3]


def flip(data):
    return data[:20] + bytes(byte ^ 0xFF for byte in data[20:60]) + data[60:]


def blot(data):
    return data[:4096] + b"\xff" * 4096 + data[8192:]


def check(path, code, *words):
    """Loading `path` fails with that code and these words, by every way of loading."""
    with pytest.raises(errors.OpError) as raised:
        tenon.saved_model.load(path)
    message = raised.value.message
    assert raised.value.error_code == code, message
    assert all(str(word) in message for word in words), message
    assert host("load", path).stdout == f"error {code} {message}\n"
    result = command("run", path, "x=[[1, 2, 3]]")
    assert (result.returncode, result.stderr) == (1, f"tenon: {message}\n")


# The codes are libtensorflow's, but for the missing index, with which it loads and then cannot run.
# For a pointer it gives DATA_LOSS instead if the first tensor that it reads is tiny, as here.
DAMAGE = {
    "truncated graph": (GRAPH, cut, errors.OUT_OF_RANGE, "is cut short"),
    "graph of two bytes": (GRAPH, lambda data: data[:2], errors.NOT_FOUND, "is cut short"),
    "empty graph": (GRAPH, lambda data: b"", errors.NOT_FOUND, "is empty"),
    "corrupt graph": (GRAPH, blot, errors.DATA_LOSS, "is damaged"),
    "pointer for graph": (GRAPH, lambda data: LFS_POINTER, errors.DATA_LOSS, "git lfs pull"),
    "page for graph": (GRAPH, lambda data: b"<!DOCTYPE html>\n", errors.DATA_LOSS, "web page"),
    "padded page for graph": (GRAPH, lambda data: PAGE, errors.DATA_LOSS, "web page"),
    "padded page for index": (INDEX, lambda data: PAGE, errors.DATA_LOSS, "web page"),
    "truncated index": (INDEX, cut, errors.DATA_LOSS, "is cut short"),
    "corrupt index": (INDEX, flip, errors.DATA_LOSS, "is damaged"),
    "pointer for index": (INDEX, lambda data: LFS_POINTER, errors.DATA_LOSS, "git lfs pull"),
    "missing index": (INDEX, None, errors.NOT_FOUND, "is missing"),
    "truncated weights": (DATA, cut, errors.OUT_OF_RANGE, "is cut short"),
    "corrupt weights": (DATA, flip, errors.DATA_LOSS, "is damaged"),
    "pointer for weights": (DATA, lambda data: LFS_POINTER, errors.OUT_OF_RANGE, "git lfs pull"),
    "missing weights": (DATA, None, errors.NOT_FOUND, "No such file"),
}


def damaged(folder, name):
    file, change, *_ = DAMAGE[name]
    path = shutil.copytree(SAMPLER, folder / "model") / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    return folder / "model", path


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_file_is_named(tmp_path, name):
    model, file = damaged(tmp_path, name)
    check(model, *DAMAGE[name][2:], f"'{file}'")


@pytest.mark.parametrize("name", ["missing index", "pointer for weights", "empty graph"])
def test_the_loader_of_version_1_names_it_too(tmp_path, name):
    model, file = damaged(tmp_path, name)
    with (
        tenon.Graph().as_default(),
        v1.Session() as session,
        pytest.raises((errors.OpError, OSError, ValueError)) as raised,
    ):
        v1.saved_model.load(session, ["serve"], model)
    assert DAMAGE[name][3] in str(raised.value) and str(file) in str(raised.value)


def test_a_pointer_that_is_longer_than_the_weights(tmp_path):
    prefix = tmp_path / "small"
    tenon.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=["a"], shape_and_slices=[""], tensors=[1.0]
    )
    (tmp_path / "small.data-00000-of-00001").write_bytes(LFS_POINTER)
    with pytest.raises(errors.DataLossError, match="Git LFS"):
        tenon.train.load_variable(prefix, "a")


def test_a_model_of_tables_alone_needs_its_index(tmp_path):
    model = tenon.Module()
    model.table = tenon.lookup.experimental.MutableHashTable(tenon.int64, tenon.int64, -1)
    look_up = tenon.function(model.table.lookup, input_signature=[tenon.TensorSpec([], "int64")])
    tenon.saved_model.save(model, tmp_path, look_up)
    (tmp_path / INDEX).unlink()
    check(tmp_path, errors.NOT_FOUND, INDEX)
    shutil.rmtree(tmp_path / "variables")
    check(tmp_path, errors.NOT_FOUND, INDEX)


@pytest.mark.parametrize("name", ["sampler", "vocabulary", "growing table"])
def test_a_model_without_its_folder_of_variables(tmp_path, name):
    """The init op of a model with assets sets some variables, but not the weights."""
    if name == "growing table":
        model = tenon.Module()
        model.table = table = tenon.get_embedding_variable("unsaved_rows", 2)
        look_up = tenon.function(
            lambda ids: tenon.nn.embedding_lookup(table, ids),
            input_signature=[tenon.TensorSpec([None], "int64")],
        )
        tenon.saved_model.save(model, tmp_path, look_up)
    else:
        shutil.copytree(MODELS / name, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "variables")
    check(tmp_path, errors.NOT_FOUND, INDEX)


def test_a_model_with_nothing_to_restore_needs_no_variables(tmp_path):
    model = tenon.Module()
    entries = tenon.lookup.KeyValueTensorInitializer(["a"], [7])
    model.table = tenon.lookup.StaticHashTable(entries, -1)
    look_up = tenon.function(model.table.lookup, input_signature=[tenon.TensorSpec([], "string")])
    tenon.saved_model.save(model, tmp_path, look_up)
    shutil.rmtree(tmp_path / "variables")
    assert ": 7" in output(command("run", tmp_path, 'keys="a"'))


def test_a_graph_under_another_name(tmp_path):
    copy = shutil.copy(SAMPLER / GRAPH, tmp_path / "saved_model (1).pb")
    for path in (copy, tmp_path):
        check(path, errors.NOT_FOUND, copy, "rename it")
    (tmp_path / "link.pb").symlink_to(SAMPLER / GRAPH)
    assert figures(host("load", tmp_path / "link.pb", "run", 1), "sum") == [21]
    assert "9.5" in output(command("run", tmp_path / "link.pb", "x=[[1, 1, 1]]"))
    assert "serving_default" in tenon.saved_model.load(tmp_path / "link.pb").signatures


def test_endings_in_capitals(tmp_path):
    frozen = shutil.copy(MODELS / "frozen.pb", tmp_path / "GRAPH.PB")
    assert "frozen graph" in output(command("show", frozen))
    with open(tmp_path / "X.NPY", "wb") as file:
        np.save(file, np.ones((1, 3), np.float32))
    (tmp_path / "X.JSON").write_text("[[1, 1, 1]]")
    for argument in (tmp_path / "X.NPY", f"x={tmp_path}/X.NPY", f"x={tmp_path}/X.JSON"):
        assert "9.5" in output(command("run", SAMPLER, argument))
    (tmp_path / "MODEL.ONNX").write_bytes(ONNX)
    check(tmp_path / "MODEL.ONNX", errors.NOT_FOUND, "tf.saved_model.save")


@pytest.mark.parametrize(
    ("value", "words"), [('"/gone/ckpt-1"', "'/gone/ckpt-1', which is missing"), ("“a”", "parse")]
)
def test_a_checkpoint_file_that_leads_nowhere(tmp_path, value, words):
    tenon.train.Checkpoint(v=tenon.Variable(1)).save(tmp_path / "ckpt")
    (tmp_path / "checkpoint").write_text(f"model_checkpoint_path: {value}\n")
    message = command("show", tmp_path).stderr
    assert f"'{tmp_path}/checkpoint'" in message and words in message


def test_frozen_graphs(tmp_path):
    (tmp_path / "graph.pb").write_bytes(LFS_POINTER)
    assert "git lfs pull" in command("show", tmp_path / "graph.pb").stderr
    assert "frozen graph" in host("load", MODELS / "frozen.pb").stdout
    shutil.copy(MODELS / "frozen.pb", tmp_path / GRAPH)
    check(tmp_path, errors.NOT_FOUND, "frozen graph")


@pytest.mark.parametrize(
    ("kind", "advice"),
    [("zip", "unzip"), *((kind, "unpack") for kind in ("tar", "gztar", "bztar", "xztar"))],
)
def test_an_archive(tmp_path, kind, advice):
    archive = shutil.make_archive(tmp_path / "model", kind, SAMPLER)
    check(archive, errors.NOT_FOUND, archive, advice)
    check(tmp_path, errors.NOT_FOUND, archive, advice)
    assert advice in command("show", archive).stderr
    if kind in ("zip", "gztar"):
        check(tmp_path / "model", errors.NOT_FOUND, archive, advice)
    os.rename(archive, tmp_path / "download")
    check(tmp_path / "download", errors.NOT_FOUND, advice)


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("model.keras", None, ["is a .keras file", ".export("]),
        ("model.h5", HDF5, ["HDF5", ".export("]),
        ("weights", HDF5, ["HDF5", ".export("]),
        ("model.tflite", TFLITE, ["TensorFlow Lite", "tf.saved_model.save"]),
        ("model.bin", TFLITE, ["TensorFlow Lite", "tf.saved_model.save"]),
        ("model.onnx", ONNX, ["ONNX", "tf.saved_model.save"]),
    ],
)
def test_another_format(tmp_path, name, contents, words):
    path = tmp_path / name
    if contents is None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("config.json", "{}")
    else:
        path.write_bytes(contents)
    for given in (path, tmp_path):
        check(given, errors.NOT_FOUND, path, *words)
    for subcommand in ("show", "check"):
        assert words[1] in command(subcommand, path).stderr
    with pytest.raises(errors.DataLossError, match=words[0]):
        tenon.train.load_checkpoint(path)


def test_the_folder_to_use_is_named(tmp_path):
    shutil.copytree(SAMPLER, tmp_path / "ranker/9")
    check(tmp_path / "ranker", errors.NOT_FOUND, f"use '{tmp_path}/ranker/9'")
    check(tmp_path / "ranker/9/variables", errors.NOT_FOUND, f"use '{tmp_path}/ranker/9'")
    check(tmp_path / "ranker/9" / INDEX, errors.NOT_FOUND, f"use '{tmp_path}/ranker/9'")
    shutil.copytree(SAMPLER, tmp_path / "ranker/10")
    (tmp_path / "ranker/11").mkdir()
    for parent in (f"{tmp_path}/ranker/", tmp_path):
        check(parent, errors.NOT_FOUND, f"latest is '{tmp_path}/ranker/10'")
    shutil.copytree(SAMPLER, tmp_path / "tagger/1")
    check(tmp_path, errors.NOT_FOUND, "ranker/10", "tagger/1")


def test_a_folder_with_the_name_of_the_graph(tmp_path):
    path = shutil.copytree(SAMPLER, tmp_path / GRAPH)
    check(tmp_path, errors.NOT_FOUND, f"use '{path}'")
    assert figures(host("load", path, "run", 1), "sum") == [21]


def test_other_things_that_are_no_model(tmp_path):
    check(tmp_path / "absent", errors.NOT_FOUND, "no such directory")
    prefix = tenon.train.Checkpoint(v=tenon.Variable(1)).save(tmp_path / "ckpt")
    for path in (tmp_path, prefix):
        check(path, errors.NOT_FOUND, "a checkpoint, which has weights but no graph")
    (tmp_path / GRAPH).symlink_to("../blobs/gone")
    check(tmp_path, errors.NOT_FOUND, "symbolic link")


def test_the_prefix_to_use_is_named():
    prefix = SAMPLER / "variables/variables"
    for path in (SAMPLER, SAMPLER / "variables", SAMPLER / INDEX, SAMPLER / DATA):
        assert f"'{prefix}'" in host("read", path).stdout
        with pytest.raises(errors.OpError) as raised:
            tenon.raw_ops.RestoreV2(
                prefix=str(path), tensor_names=["a"], shape_and_slices=[""], dtypes=["float32"]
            )
        assert f"'{prefix}'" in raised.value.message


ODD_NAMES = ["my model", "model [1] (copy)", "a*b?{c,d}\\e", "modèle 模型", "100%s #&'\"$x", "-x"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_odd_names(tmp_path, name):
    folder = tmp_path / name
    model, copy = shutil.copytree(SAMPLER, folder / name), folder / f"{name} 2"
    script = "load", model, "save", copy, "restore", copy / "variables/variables", "run", 1
    assert figures(host(*script, "load", copy, "save", copy, "run", 1), "sum") == [21, 21]
    assert "9.5" in output(command("run", copy, "x=[[1, 1, 1]]"))

    words = tenon.saved_model.load(shutil.copytree(MODELS / "vocabulary", folder / f"{name} 3"))
    tenon.saved_model.save(words, copy)
    assert tenon.saved_model.load(copy).signatures["serving_default"](word="pear")["price"] == 20

    value = tenon.Variable(0)
    checkpoint = tenon.train.Checkpoint(value=value)
    manager = tenon.train.CheckpointManager(checkpoint, folder, 1, checkpoint_name=name)
    for _ in range(2):
        value.assign_add(1)
        manager.save()
    value.assign(0)
    checkpoint.restore(tenon.train.latest_checkpoint(folder))
    assert value.numpy() == 2
    assert [each.name for each in folder.glob("*.index")] == [f"{name}-2.index"]


@pytest.mark.parametrize("pattern", ["old-00000-of-00001", "old-?????-of-00001", "old-*"])
def test_a_pattern_for_version_1_files_under_an_odd_folder(tmp_path, pattern):
    def restore(folder):
        path = str(tmp_path / folder / pattern)
        options = {"tensor_names": ["v"], "shape_and_slices": [""], "dtypes": ["float32"]}
        new = tenon.raw_ops.RestoreV2(prefix=path, **options)[0]
        old = tenon.raw_ops.Restore(file_pattern=path, tensor_name="v", dt="float32")
        return new.numpy().tolist(), old.numpy().tolist()

    for folder in ("run[1]", "run[2]", "run2"):
        (tmp_path / folder).mkdir()
    for folder in ("run[1]", "run2"):
        shutil.copy(MODELS / "v1.ckpt", tmp_path / folder / "old-00000-of-00001")
    assert restore("run[1]") == restore("run?[0-9]?") == ([1, 2], [1, 2])
    with pytest.raises(errors.NotFoundError):
        restore("run[2]")  # As a pattern, it would match another run's weights.


@pytest.mark.parametrize(
    "path",
    ["real/", "real//", "./real/.", "link", "link/", f"real/{GRAPH}", f"link/{GRAPH}", "links"],
)
def test_ways_to_spell_a_path(tmp_path, monkeypatch, path):
    real = shutil.copytree(MODELS / "vocabulary", tmp_path / "real")
    (tmp_path / "link").symlink_to("real")
    shutil.copytree(real, tmp_path / "links", copy_function=os.symlink)
    monkeypatch.chdir(tmp_path)

    def price():
        return tenon.saved_model.load(path).signatures["serving_default"](word="pear")["price"]

    model = tenon.saved_model.load(path)
    assert price() == 20
    assert "20.0" in output(command("run", path, 'word="pear"'))
    assert "price" in output(command("show", path))
    with tenon.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], path)
    prices = tenon.Variable([0.0, 0, 0])
    tenon.train.Checkpoint(prices=prices).restore(path)
    assert prices.numpy().tolist() == [10, 20, 0]

    output(host("load", path, "restore", path, "save", path))
    model.prices.assign([1, 2, 3])
    tenon.saved_model.save(model, path)
    assert price() == 2
    assert (tmp_path / "link").is_symlink()


def test_assets_outlast_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.txt").write_text("kept")
    model = tenon.Module()
    model.note = tenon.saved_model.Asset("note.txt")
    read = tenon.function(lambda: {"y": tenon.io.read_file(model.note)}, input_signature=[])
    tenon.saved_model.save(model, "model", read)
    loaded = tenon.saved_model.load("model")
    monkeypatch.chdir("/")
    assert loaded.signatures["serving_default"]()["y"].numpy() == b"kept"
    assert tenon.io.read_file(loaded.note).numpy() == b"kept"


def test_the_graph_in_the_working_directory(monkeypatch):
    monkeypatch.chdir(MODELS / "vocabulary")
    assert "20.0" in output(command("run", GRAPH, 'word="pear"'))
    assert tenon.saved_model.load(GRAPH).words.asset_path.numpy().endswith(b"assets/words.txt")
