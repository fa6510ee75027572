"""Every optimizer moves a table's rows as it moves a variable that holds just those rows."""

import numpy as np
import pytest

import tenon as tf

train, o = tf.compat.v1.train, tf.optimizers
L = dict(l1_regularization_strength=0.02, l2_regularization_strength=0.3)
OPTIMIZERS = {
    "SGD": lambda _: o.SGD(0.1),
    "SGD nesterov": lambda _: o.SGD(0.1, 0.9, True),
    "Adagrad": lambda _: o.Adagrad(0.1),
    "RMSprop": lambda _: o.RMSprop(0.1, momentum=0.5),
    "RMSprop centered": lambda _: o.RMSprop(0.1, centered=True),
    "Ftrl": lambda _: o.Ftrl(0.1, l2_shrinkage_regularization_strength=0.1, **L),
    "Adam": lambda _: o.Adam(0.1),
    "AdamW": lambda _: o.AdamW(0.1, 0.5),
    "Adadelta": lambda _: o.Adadelta(1.0, epsilon=0.01),
    "v1 GradientDescent": lambda _: train.GradientDescentOptimizer(0.1),
    "v1 Momentum": lambda _: train.MomentumOptimizer(0.1, 0.9),
    "v1 Adagrad": lambda _: train.AdagradOptimizer(0.1),
    "v1 RMSProp": lambda _: train.RMSPropOptimizer(0.1, centered=True),
    "v1 Ftrl": lambda _: train.FtrlOptimizer(0.1, -0.6, **L),
    "v1 Adam": lambda _: train.AdamOptimizer(0.1),
    "v1 AdamW": lambda _: train.AdamWOptimizer(0.05, 0.1),
    "v1 AdamAsync": lambda _: train.AdamAsyncOptimizer(0.1),
    "v1 AdamAsync as RMSProp": lambda _: train.AdamAsyncOptimizer(0.1, apply_sparse_rmsprop=True),
    "v1 Adadelta": lambda _: train.AdadeltaOptimizer(1.0, epsilon=0.01),
    "v1 ProximalGradientDescent": lambda _: train.ProximalGradientDescentOptimizer(0.1, **L),
    "v1 ProximalAdagrad": lambda _: train.ProximalAdagradOptimizer(0.1, **L),
    "v1 AdagradDA": lambda step: train.AdagradDAOptimizer(0.1, step, **L),
    "v1 AdagradDecay": lambda step: train.AdagradDecayOptimizer(0.1, step, 0.1, 2, 0.5),
}
KEYS = np.array([-7, 2**40, 3])
PLACES = [0, 2, 1, 0]


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize("kind", ["variable", "hash table"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_as_on_a_dense_variable(name, kind, dtype):
    initializer = tf.random_normal_initializer(seed=1)
    if kind == "variable":
        table = tf.get_embedding_variable("t", 5, value_dtype=dtype, initializer=initializer)
    else:
        table = tf.get_hash_table("t", 5, dtype, initializer)
    dense = tf.Variable(tf.nn.embedding_lookup(table, KEYS))
    start, untouched = dense.numpy(), tf.nn.embedding_lookup(table, [99]).numpy()
    for variable, ids in [(table, KEYS[PLACES]), (dense, PLACES)]:
        step = tf.Variable(0, dtype=tf.int64)
        optimizer = OPTIMIZERS[name](step)
        for _ in range(5):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.square(tf.nn.embedding_lookup(variable, ids) - 1))
            optimizer.apply_gradients([(tape.gradient(loss, variable), variable)])
            step.assign_add(1)
    assert np.abs(dense.numpy() - start).max() > 0.05
    np.testing.assert_allclose(tf.nn.embedding_lookup(table, KEYS), dense, atol=2e-5)
    np.testing.assert_array_equal(tf.nn.embedding_lookup(table, [99]), untouched)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_function_that_updates_several_tables_equals_eager_steps(name):
    keys = np.random.default_rng(0).integers(-900, 900, (3, 3, 1000))
    results = []
    for wrap in (tf.function, lambda step: step):
        tables = [
            tf.get_embedding_variable("a", 4, initializer=tf.constant_initializer(0.5)),
            tf.get_embedding_variable("b", 8, initializer=tf.ones_initializer()),
            tf.get_hash_table("c", 4, tf.float32, tf.constant_initializer(-1.0)),
        ]
        optimizer = OPTIMIZERS[name](tf.Variable(1, dtype=tf.int64))

        def step(ids, tables=tables, optimizer=optimizer):
            with tf.GradientTape() as tape:
                rows = [tf.nn.embedding_lookup(t, ids[i]) for i, t in enumerate(tables)]
                loss = tf.add_n([tf.reduce_sum(tf.square(each - 2)) for each in rows])
            optimizer.apply_gradients(zip(tape.gradient(loss, tables), tables))

        run = wrap(step)
        for ids in keys:
            run(tf.constant(ids))
        results.append([tf.nn.embedding_lookup(t, np.arange(-900, 900)) for t in tables])
    for traced, eager in zip(*results):
        assert len(np.unique(eager)) > 2
        np.testing.assert_allclose(traced, eager, atol=1e-5)


def sgd_on(table, keys, gradient, name=None):
    tf.raw_ops.KvResourceSparseApplyGradientDescent(
        var=table.handle, alpha=1.0, grad=gradient, indices=keys, global_step=0, name=name
    )


def test_steps_on_one_table_in_a_function_keep_their_order():
    tables = [tf.get_embedding_variable(n, 1, initializer=tf.zeros_initializer()) for n in "ab"]
    keys = tf.range(5000, dtype=tf.int64)

    @tf.function
    def steps():
        # In any other order, the 1 is rounded away or the large terms do not cancel.
        for amount in (1e10, -1e10, 1.0):
            for table in tables:
                sgd_on(table, keys, tf.fill([5000, 1], amount))
        between = tables[0].sparse_read(keys)
        sgd_on(tables[0], keys, tf.ones([5000, 1]))
        return between

    np.testing.assert_array_equal(steps(), np.full((5000, 1), -1))
    np.testing.assert_array_equal(tables[0].sparse_read(keys), np.full((5000, 1), -2))
    np.testing.assert_array_equal(tables[1].sparse_read(keys), np.full((5000, 1), -1))


def test_a_bad_step_among_several_names_its_node():
    tables = [tf.get_embedding_variable(name, 2) for name in "abc"]

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def steps(gradient):
        for table, name in zip(tables, ("first", "second", "third")):
            rows = gradient if name == "second" else tf.ones([1, 2])
            sgd_on(table, tf.constant([1], tf.int64), rows, name)

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"second.*numbers of indices"):
        steps(tf.ones([3, 2]))
    assert tables[1].size() == 0
    steps(tf.ones([1, 2]))
    assert [int(table.size()) for table in tables] == [1, 1, 1]


def test_adagrad_decay_by_hand():
    step, variable = tf.Variable(0, dtype=tf.int64), tf.Variable([0.0])
    optimizer = train.AdagradDecayOptimizer(1.0, step, 1.0, 2, 0.5)
    for _ in range(3):
        optimizer.apply_gradients([(tf.constant([2.0]), variable)], step)
    want = -2 / np.sqrt([5, 9, 9 / 2 + 4])
    np.testing.assert_allclose(variable, [want.sum()], 1e-6)


def test_adam_async_is_adam_when_every_step_is_dense():
    variables = tf.Variable([1.0, -2.0]), tf.Variable([1.0, -2.0])
    for variable, optimizer in zip(
        variables, [train.AdamAsyncOptimizer(0.1), train.AdamOptimizer(0.1)]
    ):
        for _ in range(4):
            optimizer.minimize(lambda: tf.reduce_sum(variable**4))
    np.testing.assert_allclose(*variables, 1e-5)


@pytest.mark.parametrize(
    ("op", "slots", "scalars"),
    [
        ("GradientDescent", [], ["alpha"]),
        ("Adagrad", ["accum"], ["lr"]),
        ("Adam", ["m", "v"], "beta1_power beta2_power lr beta1 beta2 epsilon".split()),
        (
            "AdamW",
            ["m", "v"],
            "beta1_power beta2_power lr beta1 beta2 epsilon weight_decay".split(),
        ),
    ],
)
def test_counts_that_the_caller_gives_decide_admission(op, slots, scalars):
    option = tf.EmbeddingVariableOption(filter_option=tf.CounterFilter(5))
    table = tf.get_embedding_variable("t", 1, ev_option=option)
    holder = o.SGD()
    getattr(tf.raw_ops, f"KvResourceSparseApply{op}WithCounts")(
        var=table.handle,
        **{name: holder._slot(table, name).handle for name in slots},
        **dict.fromkeys(scalars, 0.5),
        grad=[[1.0], [1.0], [1.0]],
        indices=np.array([1, 2, 1]),
        global_step=0,
        counts=[2, 4, 3],
    )
    assert table.export()[0].numpy().tolist() == [1]
    assert table.get_frequency([1, 2]).numpy().tolist() == [5, 4]


def test_clipping_keeps_the_counts_of_keys_and_ignores_refused_ones():
    option = tf.EmbeddingVariableOption(filter_option=tf.CounterFilter(2))
    counted = tf.get_embedding_variable("counted", 1, initializer=0.0, ev_option=option)
    hashed = tf.get_hash_table("hashed", 1, initializer=0.0)
    (row,) = hashed.gen_ids([7]).numpy()
    ones = tf.ones([3, 1])
    gradients = (
        tf.IndexedSlices(ones, tf.constant(x, tf.int64)) for x in ([5, 5, 5], [-1, row, -1])
    )
    tf.optimizers.SGD(1.0, clipnorm=0.5).apply_gradients(zip(gradients, [counted, hashed]))
    assert counted.get_frequency([5]).numpy().tolist() == [3]
    np.testing.assert_allclose([counted.sparse_read([5]), hashed.lookup([7])], -0.5, 1e-6)
