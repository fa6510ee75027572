"""Training on real Ray processes: two nodes on this machine, and a local Ray of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import ray
from sharded_models import Model, Setup, assert_same_state, batch, restored, train_locally

import tenon as tf
from tenon import distribute
from tenon._distribute import cluster

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[3] / "examples"
STEPS, INTERVAL = 24, 8


class Guard:
    """Keeps the processes that get its environment on loopback, and notes what they tried."""

    def __init__(self, folder):
        library, self._log = folder / "guard.so", folder / "guard.log"
        command = ["cc", "-shared", "-fPIC", "-o", library, HERE / "loopback_guard.c", "-ldl"]
        subprocess.run(command, check=True)
        path = os.pathsep.join([str(HERE), str(Path(tf.__file__).parents[1])])
        self.environment = {"LD_PRELOAD": str(library), "GUARD_LOG": str(self._log)}
        self.environment["PYTHONPATH"] = path

    def assert_only_loopback(self):
        lines = set(self._log.read_text().splitlines())
        assert {line for line in lines if not line.startswith("allowed")} == set()
        seen = {(words[1], words[-1]) for words in map(str.split, lines)}
        assert {("listen", "gcs_server"), ("connect", "raylet")} <= seen


@pytest.fixture(scope="module")
def short_folder():
    """Ray's sockets live here, and their paths must be short."""
    folder = tempfile.mkdtemp(prefix="ray")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def start_node(folder, head=None):
    settings = ray._private.parameter.RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head and head.gcs_address,
        num_cpus=3,
        resources=cluster.QUIET_RESOURCES,
        object_store_memory=80 << 20,
        temp_dir=folder,
        include_dashboard=False,
        include_log_monitor=False,
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        _system_config=None if head else {"enable_worker_prestart": False},
    )
    return ray._private.node.Node(settings, head=head is None)


@pytest.fixture(scope="class")
def two_nodes(tmp_path_factory, short_folder):
    guard, nodes = Guard(tmp_path_factory.mktemp("guard")), []
    try:
        with cluster.loopback_only(), pytest.MonkeyPatch.context() as patch:
            for name, value in guard.environment.items():
                patch.setenv(name, value)
            nodes.append(start_node(short_folder))
            nodes.append(start_node(short_folder, nodes[0]))
        distribute.init(nodes[0].gcs_address, log_to_driver=False)
        yield nodes
    finally:
        distribute.shutdown()
        for node in reversed(nodes):
            node.kill_all_processes(check_alive=False, wait=True)
    guard.assert_only_loopback()


def local_run(folder, steps):
    """It saves when the trainer does, since that evicts."""
    model, losses = Setup()(), []
    for first in range(0, steps, INTERVAL):
        losses += train_locally(model, map(batch, range(first, first + INTERVAL)))
        tf.train.Checkpoint(model).write(folder / "local")
    return model, losses


@pytest.fixture(scope="class")
def trainer(two_nodes, tmp_path_factory):
    options = dict(directory=tmp_path_factory.mktemp("run"), checkpoint_every=INTERVAL, timeout=300)
    options.update(worker_resources={"CPU": 0.5}, shard_resources={"CPU": 0.5})
    with distribute.Trainer(Setup(), Model.loss, workers=2, shards=2, **options) as trainer:
        yield trainer


def assert_fits_as_locally(trainer, folder, **options):
    """Each test carries on from wherever the last one left the trainer."""
    first = trainer.step
    losses = trainer.fit(batch, first + STEPS, **options)
    local, expected = local_run(folder, first + STEPS)
    assert trainer.step == first + STEPS
    np.testing.assert_allclose(losses, expected[first:], rtol=0, atol=1e-5)
    assert_same_state(restored(Setup(), trainer.latest_checkpoint), local)


class TestOnTwoNodes:
    def test_synchronous_training_matches_one_process(self, trainer, tmp_path):
        assert_fits_as_locally(trainer, tmp_path)
        folder = Path(trainer.latest_checkpoint).parent
        assert tf.train.latest_checkpoint(folder) == str(folder / f"ckpt-{trainer.step}")
        ends = ".index", ".data-00000-of-00002", ".data-00001-of-00002"
        kept = [f"ckpt-{trainer.step - INTERVAL * i}{end}" for i in range(3) for end in ends]
        assert {path.name for path in folder.iterdir()} == {"checkpoint", *kept}

    def test_each_node_holds_only_its_share(self, trainer):
        trainer.fit(batch, trainer.step + INTERVAL)
        shards = [each for each in trainer.processes() if each.role == "shard"]
        assert len({shard.node for shard in shards}) == 2
        whole = restored(Setup(), trainer.latest_checkpoint)
        shares = trainer.on_shards(lambda m: (m.users.export()[0], m.items.snapshot[0]))
        users, items = whole.users.export()[0].numpy(), whole.items.snapshot[0].numpy()
        for index, (own_users, own_items) in enumerate(shares):
            assert set() < set(own_users.numpy()) == set(users[users % 2 == index])
            assert set() < set(own_items.numpy()) == set(items[items % 65536 // 32768 == index])

    @pytest.mark.parametrize("victim", ["shard 1", "worker 0"])
    def test_a_death_in_mid_run_changes_nothing(self, trainer, tmp_path, caplog, victim):
        pids = [p.pid for p in trainer.processes() if f"{p.role} {p.index}" == victim]
        saved, before = trainer.step + INTERVAL, len(trainer.recoveries)

        def kill_once(step, loss):
            if step == saved + 2 and pids:
                os.kill(pids.pop(), signal.SIGKILL)

        assert_fits_as_locally(trainer, tmp_path, on_step=kill_once)
        assert [(r.lost, r.step) for r in trainer.recoveries[before:]] == [((victim,), saved)]
        assert f"lost {victim}; resuming at step {saved} from" in caplog.text
        assert "Unhandled error" not in caplog.text

    def test_an_error_in_the_users_code_is_raised_and_loses_nothing(self, trainer, tmp_path):
        good = {step: batch(step) for step in range(trainer.step + 3)}
        with pytest.raises(KeyError, match=str(trainer.step + 3)):
            trainer.fit(good.__getitem__, trainer.step + STEPS)
        with pytest.raises(TypeError, match="read again after a fault"):
            trainer.fit(iter(good.values()))
        assert_fits_as_locally(trainer, tmp_path)

    def test_workers_can_make_their_own_shares(self, trainer, tmp_path):
        def share(step, worker):
            return {k: v[[slice(5), slice(5, None)][worker]] for k, v in batch(step).items()}

        losses = trainer.fit(share, trainer.step + INTERVAL, per_worker=True)
        np.testing.assert_allclose(
            losses, local_run(tmp_path, trainer.step)[1][-INTERVAL:], 0, 1e-5
        )

    def test_asynchronous_training_applies_each_batch_once(self, two_nodes, tmp_path):
        def build():
            model = tf.Module()
            option = tf.EmbeddingVariableOption(record_freq=True)
            model.table = tf.get_embedding_variable("t", 1, initializer=0.0, ev_option=option)
            model.weight = tf.Variable(0.0)
            model.optimizer = tf.optimizers.SGD(1.0, global_clipnorm=100)
            return model

        # The gradients are constant, so their order does not matter.
        def loss(model, keys):
            return -tf.reduce_sum(tf.nn.embedding_lookup(model.table, keys)) - model.weight

        batches = [np.array([0, 1, 1, 100 + step]) for step in range(30)]
        options = dict(synchronous=False, directory=tmp_path, checkpoint_every=12, timeout=300)
        with distribute.Trainer(build, loss, workers=2, shards=2, **options) as trainer:
            pids = [trainer.processes()[0].pid]

            def kill_once(step, loss):
                if step == 15 and pids:
                    os.kill(pids.pop(), signal.SIGKILL)

            losses = trainer.fit(batches, on_step=kill_once)
            trainer.on_shards(lambda model: model.table.remove([100]), changes=True)
        assert [recovery.step for recovery in trainer.recoveries] == [12]
        assert len(losses) == 30 and losses[-1] < -100
        model = restored(build, tf.train.latest_checkpoint(tmp_path))
        assert float(model.weight) == int(model.optimizer.iterations) == 30
        keys, expected = [0, 1, *range(100, 130)], [30, 60, 0] + [1] * 29
        assert model.table.sparse_read(keys).numpy()[:, 0].tolist() == expected
        assert model.table.get_frequency(keys).numpy().tolist() == expected
        with pytest.raises(tf.errors.FailedPreconditionError, match="closed"):
            trainer.fit(batches)

    def test_a_new_trainer_resumes_and_needs_a_directory_to_recover(self, trainer, tmp_path):
        prefix = trainer.save(tmp_path / "copy")
        with distribute.Trainer(Setup(), Model.loss, initial_checkpoint=prefix, timeout=300) as one:
            assert one.step == trainer.step
            losses = one.fit(batch, one.step + INTERVAL)
            np.testing.assert_allclose(
                losses, local_run(tmp_path, one.step)[1][-INTERVAL:], 0, 1e-5
            )
            with pytest.raises(ValueError, match="a row for each example"):
                one.fit(lambda step: 5, one.step + 1)
            assert len(one.fit(batch, trainer.step + INTERVAL + 2)) == 2
            os.kill(one.processes()[0].pid, signal.SIGKILL)
            with pytest.raises(tf.errors.UnavailableError, match=r"lost shard 0.*no checkpoint"):
                one.fit(batch, one.step + 1)

    def test_a_cluster_that_is_too_small_is_an_error(self, two_nodes):
        with pytest.raises(
            tf.errors.ResourceExhaustedError, match=r"too small: 7 shards.*has 6 CPU"
        ):
            distribute.Trainer(
                Setup(), Model.loss, shards=7, worker_resources={"GPU": 1}, timeout=1
            )
        states = [group["state"] for group in ray.util.placement_group_table().values()]
        assert "PENDING" not in states

    def test_the_loss_of_a_node_changes_nothing(self, two_nodes, trainer, tmp_path):
        here, saved = ray.get_runtime_context().get_node_id(), trainer.step + INTERVAL
        doomed = [node for node in two_nodes if node.node_id != here and not node.head]

        def kill_once(step, loss):
            if step == saved + 2 and doomed:
                doomed.pop().kill_all_processes(check_alive=False, allow_graceful=True)

        assert_fits_as_locally(trainer, tmp_path, on_step=kill_once)
        assert any(name.startswith("shard") for r in trainer.recoveries for name in r.lost)
        assert {process.node for process in trainer.processes()} == {here}


def test_an_unreachable_cluster_is_an_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(tf.errors.UnavailableError, match=f"at {address} within 0.3 s"):
            distribute.init(address, timeout=0.3)
    assert not ray.is_initialized()
    with pytest.raises(ValueError, match="host:port"):
        distribute.init("127.0.0.1")


def test_a_server_that_is_not_ray_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as server:
        answer = threading.Thread(target=lambda: server.accept()[0].close())
        answer.start()
        with pytest.raises(tf.errors.UnavailableError, match="no Ray cluster answered"):
            distribute.init(f"127.0.0.1:{server.getsockname()[1]}", timeout=0.3)
        answer.join()


def test_the_parquet_example_runs_on_a_local_ray_that_keeps_to_loopback(tmp_path, short_folder):
    guard = Guard(tmp_path)
    command = [sys.executable, EXAMPLES / "batch_scoring/score.py", tmp_path / "scores"]
    environment = os.environ | guard.environment | {"RAY_TMPDIR": short_folder}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    guard.assert_only_loopback()
    # This is the process that would ask for cloud metadata, had it run for long enough.
    logs = {path.name for path in Path(short_folder, "ray").glob("session_*/logs/*")}
    assert "raylet.out" in logs and "dashboard.log" not in logs

    samples = json.loads((EXAMPLES / "digits/samples.json").read_text())
    serve = tf.saved_model.load(EXAMPLES / "digits/model").signatures["serving_default"]
    expected = serve(pixels=np.float32([each["pixels"] for each in samples]))["probabilities"]
    scores = pq.read_table(tmp_path / "scores").to_pylist()
    assert len(scores) == 4 * len(samples)
    for sample, row in zip(samples, expected.numpy()):
        alike = [s for s in scores if np.allclose(np.ravel(s["probabilities"]), row, 1e-4, 1e-9)]
        assert [each["label"] for each in alike] == [sample["label"]] * 4


def test_the_predictor_fits_columns_to_inputs_and_names_what_is_wrong():
    model, pixels = EXAMPLES / "digits/model", np.random.default_rng(0).random((3, 8, 8))
    serve = tf.saved_model.load(model).signatures["serving_default"]
    expected = serve(pixels=pixels.astype(np.float32))["probabilities"]
    predict = distribute.Predictor(model, columns={"pixels": "image"}, keep="id")
    lists = np.empty(3, object)
    lists[:] = list(pixels.reshape(3, 64))
    result = predict({"image": lists, "id": np.arange(3), "other": np.arange(3)})
    assert list(result) == ["id", "probabilities"]
    np.testing.assert_array_equal(result["probabilities"], expected)
    lists[1] = lists[1][:5]
    with pytest.raises(ValueError, match="'image' differ in length"):
        predict({"image": lists, "id": np.arange(3)})
    with pytest.raises(ValueError, match="no column 'id'"):
        predict({"image": pixels})
    with pytest.raises(ValueError, match="no output 'logits'"):
        distribute.Predictor(model, outputs=["logits"])


def test_ray_is_optional():
    script = """if True:
        import sys
        sys.modules["ray"] = None
        from tenon import *
        assert not any("distribute" in name for name in sys.modules)
        import tenon.distribute
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'needs Ray: run pip install "tenon-runtime[ray]"' in result.stderr
