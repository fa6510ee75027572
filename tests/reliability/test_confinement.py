"""A loaded model reads only its own folder, and otherwise touches only what is fed or allowed."""

import contextlib
import json
import os

import pytest
from handmade import (
    STRING,
    asset,
    init_op,
    node,
    output,
    quoted,
    refusal,
    signature,
    text,
    write_model,
)

import tenon as tf
from tenon import raw_ops

v1 = tf.compat.v1
PATH = tf.TensorSpec([], tf.string)


def denied():
    return pytest.raises(tf.errors.PermissionDeniedError, match=r"allow_paths.*TENON_TRUST_MODELS")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def save_tensor(prefix):
    raw_ops.SaveV2(prefix=prefix, tensor_names=["t"], shape_and_slices=[""], tensors=[[7.0]])


def restore_tensor(prefix):
    return raw_ops.RestoreV2(
        prefix=prefix, tensor_names=["t"], shape_and_slices=[""], dtypes=[tf.float32]
    )[0]


@pytest.fixture
def outside(tmp_path):
    """A folder beside the model's, whose name starts with the model's."""
    folder = tmp_path / "model-neighbour"
    folder.mkdir()
    (folder / "secret").write_text("secret\n")
    save_tensor(str(folder / "weights"))
    return folder


def load(tmp_path, body, *specs, options=None, **attributes):
    """Returns a loaded model, with `body` as its function `f` and its signature."""
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    module.f = tf.function(body, input_signature=list(specs))
    tf.saved_model.save(module, tmp_path / "model", module.f)
    return tf.saved_model.load(tmp_path / "model", **(options or {}))


def reads_vocabulary(folder):
    table = raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64, shared_name=folder)
    raw_ops.InitializeTableFromTextFileV2(
        table_handle=table, filename=f"{folder}/secret", key_index=-2, value_index=-1
    )


def merges(source, destination):
    raw_ops.MergeV2Checkpoints(checkpoint_prefixes=[source], destination_prefix=destination)


def growing_table(folder, **attrs):
    shared = dict(shape=[1], dtype=tf.float32, Tkeys=tf.int64, shared_name=folder)
    table = raw_ops.KvVarHandleOp(**shared)
    raw_ops.InitializeKvVariableV2Op(
        resource_self=table,
        resource_primary=table,
        value=[[0.0]],
        empty_key=tf.constant(-1, tf.int64),
        shape=[1],
        **attrs,
    )
    return table


def restores_table(folder):
    raw_ops.KvResourceImportV3(
        prefix=f"{folder}/weights",
        resource_self=growing_table(folder),
        tensor_names="absent",
        empty_key=tf.constant(-1, tf.int64),
        shape=[1],
        dtype=tf.float32,
        allow_missing=True,
    )


TOUCHES = {
    "ReadFile": lambda folder: tf.io.read_file(f"{folder}/secret"),
    "WriteFile": lambda folder: raw_ops.WriteFile(filename=f"{folder}/new/file", contents="x"),
    "PrintV2": lambda folder: raw_ops.PrintV2(input="x", output_stream=f"file://{folder}/log"),
    "SaveV2": lambda folder: save_tensor(f"{folder}/new"),
    "RestoreV2": lambda folder: restore_tensor(f"{folder}/weights"),
    "MergeV2Checkpoints": lambda folder: merges(f"{folder}/weights", f"{folder}/merged"),
    "InitializeTableFromTextFileV2": reads_vocabulary,
    "KvResourceImportV3": restores_table,
    "disk tier": lambda folder: growing_table(
        folder, storage_type=12, storage_path=f"{folder}/rows"
    ),
}


def touching(op, folder):
    def body():
        result = TOUCHES[op](str(folder))
        return result if op in ("ReadFile", "RestoreV2") else tf.constant(0)

    return body


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("op", TOUCHES)
def test_each_op_is_confined_until_allowed(tmp_path, outside, op, optimize):
    model = load(tmp_path, touching(op, outside), options=dict(optimize=optimize))
    before = contents(tmp_path)
    for call in (model.signatures["serving_default"], model.f, tf.function(lambda: model.f())):
        with denied():
            call()
    assert contents(tmp_path) == before
    allowed = tf.saved_model.load(tmp_path / "model", optimize=optimize, allow_paths=[outside])
    (allowed.f if optimize else allowed.signatures["serving_default"])()


@pytest.mark.parametrize("op", ["Restore", "RestoreSlice"])
def test_old_restore_ops_and_their_patterns(tmp_path, outside, op):
    def restoring(pattern):
        more = dict(shape_and_slice="") if op == "RestoreSlice" else {}
        restore = getattr(raw_ops, op)
        return lambda: restore(file_pattern=pattern, tensor_name="t", dt=tf.float32, **more)

    for pattern in (outside / "secret", tmp_path / "model/.*" / outside.name / "sec*"):
        with denied():
            load(tmp_path, restoring(str(pattern))).f()


def test_the_callers_own_ops_are_free(tmp_path, outside):
    model = load(tmp_path, lambda: tf.constant("read: "))
    secret = str(outside / "secret")
    assert tf.io.read_file(secret).numpy() == b"secret\n"
    joined = tf.function(lambda: tf.strings.join([model.f(), tf.io.read_file(secret)]))
    assert joined().numpy() == b"read: secret\n"


def test_what_lies_under_the_folder(tmp_path, outside):
    path = tf.Variable("")
    model = load(tmp_path, lambda: tf.io.read_file(path), path=path)
    folder = tmp_path / "model"
    (folder / "own").write_text("own")
    (folder / "link").symlink_to(outside)

    def read(name):
        model.path.assign(name)  # Unlike an argument, this is not fed.
        return model.f().numpy()

    assert read(f"{folder}/own") == read(f"{folder}//./variables/../own") == b"own"
    assert read(os.path.relpath(folder / "own")) == b"own"
    assert read(f"{folder}/link/secret") == b"secret\n"
    for name in (
        f"{outside}/secret",
        f"{folder}/../{outside.name}/secret",
        f"{folder}/link/../{outside.name}/secret",
        f"{outside}/secret\0/../../model/own",
        f"{outside}/absent",
        os.path.relpath(outside / "secret"),
    ):
        with denied():
            read(name)


def test_the_folder_is_read_only_and_is_no_prefix(tmp_path):
    folder = tmp_path / "model"
    with denied():
        load(tmp_path, touching("WriteFile", folder)).f()
    save_tensor(str(folder))
    with denied():
        load(tmp_path, lambda: restore_tensor(str(folder))).f()


def test_a_fed_path_may_be_used_in_that_call(tmp_path, outside):
    weight, last = tf.Variable(2.0), tf.Variable("")

    def body(path):
        chosen = tf.cond(tf.equal(path, ""), lambda: tf.identity(last), lambda: path)
        last.assign(chosen)
        return weight * tf.cast(tf.strings.length(tf.io.read_file(chosen)), tf.float32)

    model = load(tmp_path, body, PATH, weight=weight, last=last)
    serve, secret = model.signatures["serving_default"], str(outside / "secret")
    assert serve(path=secret)["output_0"].numpy() == model.f(secret).numpy() == 14
    computed = tf.function(lambda: model.f(tf.strings.join([str(outside), "/secret"])))
    assert computed().numpy() == 14
    for call in (model.f, lambda path: serve(path=path)["output_0"]):
        with tf.GradientTape() as tape:
            loss = call(secret)
        assert tape.gradient(loss, model.weight).numpy() == 7
        with denied():
            call("")
        with tf.GradientTape(), denied():
            call("")


@pytest.mark.parametrize("suffix", ["/secret", "/../model-neighbour/secret"])
def test_a_fed_folder_does_not_open_what_is_in_it(tmp_path, outside, suffix):
    model = load(tmp_path, lambda path: tf.io.read_file(path + suffix), PATH)
    with denied():
        model.f(str(outside))


@pytest.mark.parametrize(
    "suffix", ["", "_temp/part-00000-of-00002", "_temp_0af3/part-00001-of-00002", "-00000-of-00001"]
)
def test_a_fed_prefix_covers_a_savers_names(tmp_path, outside, suffix):
    index = tf.TensorSpec([], tf.int32)
    suffixes = [suffix, "_temp/../other", "2", "/part", "_temp/part/more"]

    def body(path, choice):
        save_tensor(path + tf.gather(suffixes, choice))
        return 0

    model = load(tmp_path, body, PATH, index)
    model.f(str(outside / "new"), 0)
    assert restore_tensor(str(outside / "new") + suffix).numpy() == [7]
    for choice in range(1, len(suffixes)):
        with denied():
            model.f(str(outside / "new"), choice)


def test_a_model_cannot_feed_itself(tmp_path, outside):
    secret = str(outside / "secret")
    read = tf.function(lambda path: tf.io.read_file(path), input_signature=[PATH])
    captured = tf.constant([secret] * 1000)  # Too many to be copied into the function.
    for model in (
        load(tmp_path, lambda: read(secret), read=read),
        load(tmp_path, lambda: read(captured[0]), read=read),
        load(tmp_path, lambda path=secret: tf.io.read_file(path), PATH),
    ):
        for call in (model.f, tf.function(lambda: model.f())):
            with denied():
                call()


def test_an_asset_is_read_but_never_written(tmp_path, outside):
    words = tf.saved_model.Asset(outside / "secret")

    def body(write):
        def overwrite():
            raw_ops.WriteFile(filename=words.asset_path, contents="")
            return tf.constant("")

        return tf.cond(write, overwrite, lambda: tf.io.read_file(words.asset_path))

    model = load(tmp_path, body, tf.TensorSpec([], tf.bool), words=words)
    assert model.f(False).numpy() == b"secret\n"
    with denied():
        model.f(True)


def test_exports_do_not_carry_the_rules(tmp_path, outside):
    model = load(tmp_path, touching("ReadFile", outside), options=dict(trust_model=True))
    assert model.f().numpy() == b"secret\n"
    tf.saved_model.save(model, tmp_path / "again")
    stored = (tmp_path / "again/saved_model.pb").read_bytes()
    assert os.fsencode(tmp_path / "model") not in stored.replace(os.fsencode(outside), b"")
    assert b"\0confinement" not in stored
    with denied():
        tf.saved_model.load(tmp_path / "again").f()


def test_a_file_cannot_forge_the_mark(tmp_path, outside):
    forged = f"attr {{ key: {quoted(b'_' + bytes(1) + b'confinement')} value {{ b: false }} }} }}"
    read = node("y", "ReadFile", "path").rstrip().removesuffix("}") + forged
    model = write_model(tmp_path / "model", text("path", outside / "secret") + read)
    assert "zero byte" in refusal("run", model)


def load_v1(folder, **options):
    session = v1.Session(graph=tf.Graph())
    v1.saved_model.load(session, ["serve"], folder, **options)
    return session


WRITE = text("data", "spoiled") + node("write", "WriteFile", "path", "data")


@pytest.mark.parametrize("loader", [tf.saved_model.load, load_v1])
@pytest.mark.parametrize("target", ["outside", "asset", "checkpoint"])
def test_loading_writes_nothing(tmp_path, outside, loader, target):
    folder = tmp_path / "model"
    saver = 'saver_def { filename_tensor_name: "path:0" restore_op_name: "write" version: V2 }'
    rest = {
        "outside": init_op("write"),
        "asset": init_op("write") + asset("path:0", "words"),
        "checkpoint": saver.replace("version", 'save_tensor_name: "path:0" version'),
    }[target]
    write_model(folder, text("path", outside / "new") + WRITE, rest)
    (folder / "variables").mkdir()
    save_tensor(str(folder / "variables/variables"))
    before = contents(tmp_path)
    with denied():
        loader(folder)
    assert contents(tmp_path) == before
    loader(folder, allow_paths=tmp_path)
    assert contents(tmp_path) != before


@pytest.mark.parametrize("loader", [tf.saved_model.load, load_v1])
def test_an_assets_name_is_no_way_out(tmp_path, outside, loader):
    table = node("table", "HashTableV2", key_dtype=STRING, value_dtype="type: DT_INT64")
    columns = dict(key_index="i: -2", value_index="i: -1")
    fill = node("fill", "InitializeTableFromTextFileV2", "table", "path", **columns)
    rest = init_op("fill") + asset("path:0", f"../../{outside.name}/secret")
    folder = write_model(tmp_path / "model", text("path", "") + table + fill, rest)
    (folder / "assets").mkdir()
    with denied():
        loader(folder)
    loader(folder, trust_model=True)


def test_an_absolute_asset_name_stays_inside(tmp_path, outside):
    nodes = text("path", "") + node("y", "ReadFile", "path")
    folder = write_model(tmp_path / "model", nodes, asset("path:0", outside / "secret"))
    (path,) = tf.saved_model.load(folder).asset_paths
    assert path.asset_path.numpy().startswith(os.fsencode(folder / "assets"))


@pytest.fixture
def graph_model(tmp_path, outside):
    """A version 1 model that reads a fixed path as "y", and a fed one as "fed"."""
    nodes = text("path", outside / "secret") + node("y", "ReadFile", "path")
    nodes += node("x", "Placeholder", dtype=STRING) + node("fed", "ReadFile", "x")
    rest = signature({}, {"y": "y:0"}) + signature({"x": "x:0"}, {"y": "fed:0"}, "fed")
    return write_model(tmp_path / "model", nodes, rest)


def test_a_graph_in_a_session(graph_model, outside):
    secret = str(outside / "secret")
    with load_v1(graph_model) as session, session.graph.as_default():
        with denied():
            session.run("y:0")
        assert session.run("y:0", {"path:0": secret}) == b"secret\n"
        assert session.run(tf.io.read_file(secret)) == b"secret\n"
        x, fed = map(session.graph.get_tensor_by_name, ("x:0", "fed:0"))
        handle = session.partial_run_setup([fed, "path:0"], [x])
        session.partial_run(handle, "path:0", {x: secret})
        assert session.partial_run(handle, fed) == b"secret\n"
        assert list(session.graph.get_operation_by_name("y").node_def.attr) == []


def test_two_loads_of_one_model_share_a_graph(tmp_path, outside):
    words = tf.saved_model.Asset(outside / "secret")
    load(tmp_path, lambda: tf.io.read_file(words.asset_path), words=words)
    (tmp_path / "model").rename(tmp_path / "first")
    with load_v1(tmp_path / "first") as session:
        (tmp_path / "first").rename(tmp_path / "second")
        meta_graph = v1.saved_model.load(session, ["serve"], tmp_path / "second", "second")
        (result,) = meta_graph.signature_def["serving_default"].outputs.values()
        assert session.run(f"second/{result.name}") == b"secret\n"


def test_a_graph_as_a_function(graph_model, outside):
    model, secret = tf.saved_model.load(graph_model), tf.constant(str(outside / "secret"))
    with denied():
        model.prune([], "y:0")()
    assert model.prune("x:0", "fed:0")(secret).numpy() == b"secret\n"
    assert model.prune("path:0", "y:0")(secret).numpy() == b"secret\n"
    for scope in (contextlib.nullcontext, tf.GradientTape):
        with scope():
            assert model.signatures["fed"](x=secret)["y"].numpy() == b"secret\n"
            with denied():
                model.signatures["serving_default"]()


def test_the_command(graph_model, outside):
    message = refusal("run", graph_model)
    assert all(word in message for word in ("secret", "--allow-path", "TENON_TRUST_MODELS=1"))
    assert "may not read" in refusal("run", graph_model, "--allow-path", outside / "sec")
    assert "may not read" in refusal("run", graph_model, TENON_TRUST_MODELS="0")
    assert "empty" in refusal("run", graph_model, "--allow-path", "")
    for printed in (
        output("run", graph_model, "-s", "fed", f"x={json.dumps(str(outside / 'secret'))}"),
        output("run", graph_model, "--allow-path", outside / "secret"),
        output("run", graph_model, "--allow-path", f"{outside}/"),
        output("run", graph_model, "--trust-model"),
        output("run", graph_model, TENON_TRUST_MODELS="1"),
        output("run", graph_model, TENON_ALLOW_PATHS=f"/absent:{outside}"),
    ):
        assert json.loads(printed) == {"y": "secret\n"}


def test_the_command_confines_a_frozen_graph(tmp_path, outside):
    with tf.Graph().as_default() as graph:
        tf.io.read_file(str(outside / "secret"))
    (frozen := tmp_path / "model/frozen.pb").parent.mkdir()
    frozen.write_bytes(graph.as_graph_def().SerializeToString())
    assert "may not read" in refusal("run", frozen)
    assert "secret" in output("run", frozen, "--allow-path", outside)


def test_a_disk_tier_needs_its_folder_allowed(tmp_path):
    rows = tmp_path / "rows"
    storage = tf.StorageOption(tf.StorageType.DRAM_SSDHASH, rows, [1 << 20])
    option = tf.EmbeddingVariableOption(storage_option=storage)
    table = tf.get_embedding_variable("confined_rows", 2, ev_option=option)
    ids = tf.TensorSpec([None], tf.int64)
    body = lambda ids: tf.nn.embedding_lookup(table, ids)  # noqa: E731
    assert load(tmp_path, body, ids, options=dict(allow_paths=rows), table=table).f([1]).shape == (
        1,
        2,
    )
    with denied():
        tf.saved_model.load(tmp_path / "model")
