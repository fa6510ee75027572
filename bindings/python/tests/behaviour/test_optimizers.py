"""Optimizers, against their formulas in NumPy."""

import numpy as np
import pytest
from both import tf

v1 = tf.compat.v1
START = np.arange(8, dtype=np.float32).reshape(4, 2) / 4 - 0.8
# Keras squares each repeat of a row apart, where Tenon and version 1 first sum them.
DISTINCT, REPEATED = [2, 0], [2, 0, 2]
STEPS = 3


def shrunk(x, by):
    return np.sign(x) * np.maximum(abs(x) - by, 0)


# Each takes the state, the variable, the gradient and the step from 1, and returns the variable.
def sgd(s, x, g, t):
    return x - 0.1 * g


def momentum(s, x, g, t):
    s["v"] = 0.9 * s.get("v", 0) + g
    return x - 0.1 * s["v"]


def nesterov(s, x, g, t):
    momentum(s, x, g, t)
    return x - 0.1 * (g + 0.9 * s["v"])


def adagrad(s, x, g, t):
    s["a"] = s.get("a", 0.1) + g * g
    return x - 0.1 * g / np.sqrt(s["a"])


def rmsprop(first, centered=False):
    def step(s, x, g, t):
        s["a"] = 0.9 * s.get("a", first) + 0.1 * g * g
        s["g"] = 0.9 * s.get("g", 0) + 0.1 * g
        s["v"] = 0.5 * s.get("v", 0) + 0.1 * g / np.sqrt(s["a"] - centered * s["g"] ** 2 + 1e-7)
        return x - s["v"]

    return step


def ftrl(s, x, g, t):
    before = s.get("a", 0.1)
    s["a"] = before + g * g
    s["z"] = s.get("z", 0) + g - (np.sqrt(s["a"]) - np.sqrt(before)) / 0.1 * x
    return -shrunk(s["z"], 0.2) / (np.sqrt(s["a"]) / 0.1 + 0.6)


def adam(s, x, g, t):
    s["m"] = 0.9 * s.get("m", 0) + 0.1 * g
    s["v"] = 0.999 * s.get("v", 0) + 0.001 * g * g
    return x - 0.1 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * s["m"] / (np.sqrt(s["v"]) + 1e-7)


def adamw(s, x, g, t):
    return adam(s, x * (1 - 0.1 * 0.5), g, t)


def adadelta(s, x, g, t):
    s["a"] = 0.95 * s.get("a", 0) + 0.05 * g * g
    change = np.sqrt(s.get("d", 0) + 0.01) / np.sqrt(s["a"] + 0.01) * g
    s["d"] = 0.95 * s.get("d", 0) + 0.05 * change * change
    return x - 0.1 * change


def proximal(s, x, g, t, rate=0.1):
    return shrunk(x - rate * g, rate * 0.2) / (1 + rate * 0.3)


def proximal_adagrad(s, x, g, t):
    s["a"] = s.get("a", 0.1) + g * g
    return proximal(s, x, g, t, 0.1 / np.sqrt(s["a"]))


def adagrad_da(s, x, g, t):
    s["g"], s["a"] = s.get("g", 0) + g, s.get("a", 0.1) + g * g
    return -0.1 * shrunk(s["g"], 0.2 * t) / (0.3 * t * 0.1 + np.sqrt(s["a"]))


REGULARIZED = dict(l1_regularization_strength=0.2, l2_regularization_strength=0.3)
FOR_TAPES = {
    "sgd": (lambda o: o.SGD(0.1), sgd),
    "momentum": (lambda o: o.SGD(0.1, momentum=0.9), momentum),
    "nesterov": (lambda o: o.SGD(0.1, momentum=0.9, nesterov=True), nesterov),
    "adagrad": (lambda o: o.Adagrad(0.1), adagrad),
    "rmsprop": (lambda o: o.RMSprop(0.1, momentum=0.5), rmsprop(0)),
    "centered": (lambda o: o.RMSprop(0.1, momentum=0.5, centered=True), rmsprop(0, True)),
    "ftrl": (lambda o: o.Ftrl(0.1, **REGULARIZED), ftrl),
    "adam": (lambda o: o.Adam(0.1), adam),
    "adamw": (lambda o: o.AdamW(0.1, weight_decay=0.5), adamw),
    "adadelta": (lambda o: o.Adadelta(0.1, epsilon=0.01), adadelta),
}
VERSION_1 = {
    "sgd": (lambda t, _: t.GradientDescentOptimizer(0.1), sgd),
    "momentum": (lambda t, _: t.MomentumOptimizer(0.1, 0.9), momentum),
    "nesterov": (lambda t, _: t.MomentumOptimizer(0.1, 0.9, use_nesterov=True), nesterov),
    "adagrad": (lambda t, _: t.AdagradOptimizer(0.1), adagrad),
    "rmsprop": (lambda t, _: t.RMSPropOptimizer(0.1, 0.9, 0.5, 1e-7), rmsprop(1)),
    "centered": (
        lambda t, _: t.RMSPropOptimizer(0.1, 0.9, 0.5, 1e-7, centered=True),
        rmsprop(1, 1),
    ),
    "ftrl": (lambda t, _: t.FtrlOptimizer(0.1, **REGULARIZED), ftrl),
    "adam": (lambda t, _: t.AdamOptimizer(0.1, epsilon=1e-7), adam),
    "adadelta": (lambda t, _: t.AdadeltaOptimizer(0.1, epsilon=0.01), adadelta),
    "proximal": (lambda t, _: t.ProximalGradientDescentOptimizer(0.1, **REGULARIZED), proximal),
    "proximal_adagrad": (
        lambda t, _: t.ProximalAdagradOptimizer(0.1, **REGULARIZED),
        proximal_adagrad,
    ),
    "adagrad_da": (lambda t, step: t.AdagradDAOptimizer(0.1, step, **REGULARIZED), adagrad_da),
}


def loss_of(variable, rows):
    values = tf.gather(variable, rows) if rows else variable
    return tf.reduce_sum(tf.square(values - 1))


def expected(rule, rows, lazy=False):
    x, state = START.astype(np.float64), {}
    uses = np.bincount(rows, minlength=4)[:, None] if rows else np.ones([4, 1])
    for step in range(1, STEPS + 1):
        new = rule(state, x, 2 * (x - 1) * uses, step)
        x = np.where(uses > 0, new, x) if lazy else new
    return x


@pytest.mark.parametrize("rows", [None, DISTINCT])
@pytest.mark.parametrize("name", FOR_TAPES)
def test_for_tapes(name, rows):
    make, rule = FOR_TAPES[name]
    variable, optimizer = tf.Variable(START), make(tf.optimizers)

    def step():
        with tf.GradientTape() as tape:
            loss = loss_of(variable, rows)
        optimizer.apply_gradients([(tape.gradient(loss, variable), variable)])

    run = tf.function(step, autograph=False) if bool(rows) == (len(name) % 2 == 0) else step
    for _ in range(STEPS):
        run()
    np.testing.assert_allclose(variable.numpy(), expected(rule, rows), atol=2e-5)
    assert int(optimizer.iterations.numpy()) == STEPS


@pytest.mark.parametrize("rows", [None, REPEATED])
@pytest.mark.parametrize("name", VERSION_1)
@pytest.mark.parametrize("use_resource", [False, True])
def test_in_a_graph(name, rows, use_resource):
    make, rule = VERSION_1[name]
    with tf.Graph().as_default(), v1.Session() as session:
        variable = v1.Variable(START, use_resource=use_resource)
        step = v1.train.get_or_create_global_step()
        train = make(v1.train, step).minimize(loss_of(variable, rows), global_step=step)
        session.run(v1.global_variables_initializer())
        for _ in range(STEPS):
            session.run(train)
        assert session.run(step) == STEPS
        np.testing.assert_allclose(session.run(variable), expected(rule, rows, True), atol=2e-5)


def test_version_1_runs_eagerly():
    variable, optimizer = tf.Variable(START), v1.train.AdamOptimizer(lambda: 0.1, epsilon=1e-7)
    with pytest.raises(RuntimeError):
        optimizer.minimize(loss_of(variable, None))
    for _ in range(STEPS):
        optimizer.minimize(lambda: loss_of(variable, None))
    np.testing.assert_allclose(variable.numpy(), expected(adam, None), atol=2e-5)


def test_names_of_slots():
    with tf.Graph().as_default():
        whole = v1.get_variable("w", [4, 2], partitioner=v1.fixed_size_partitioner(2))
        adam = v1.train.AdamOptimizer()
        rmsprop = v1.train.RMSPropOptimizer(0.1, centered=True)
        ops = [each.minimize(tf.reduce_sum(whole)) for each in (adam, rmsprop)]
        part = next(iter(whole))
        assert [op.name for op in ops] == ["Adam", "RMSProp"]
        assert rmsprop.get_slot_names() == ["mg", "momentum", "rms"]
        assert rmsprop.get_slot(part, "mg").name == "w/part_0/RMSProp_1:0"
        assert adam.get_slot(part, "v")._save_slice_info.full_name == "w/Adam_1"
        assert adam.get_slot(part, "other") is None
        assert [each.name for each in adam.variables()][:3] == [
            "beta1_power:0",
            "beta2_power:0",
            "w/part_0/Adam:0",
        ]
        with pytest.raises(ValueError):
            adam.minimize(tf.constant(1.0))


@pytest.mark.parametrize(
    ("option", "want"),
    [("clipvalue", [-1, -1, -1]), ("clipnorm", [-0.6, -0.8, -1]), ("global_clipnorm", None)],
)
def test_clipping(option, want):
    a, b = tf.Variable([0.0, 0.0]), tf.Variable([0.0])
    gradients = tf.constant([3.0, 4.0]), tf.constant([12.0])
    tf.optimizers.SGD(1.0, **{option: 1.0}).apply_gradients(zip(gradients, [a, b]))
    np.testing.assert_allclose([*a.numpy(), *b.numpy()], want or np.array([3, 4, 12]) / -13, 1e-6)


def test_the_rate_can_change():
    variable, optimizer = tf.Variable(0.0), tf.optimizers.SGD(1.0)
    optimizer.apply_gradients([(tf.constant(1.0), variable)])
    optimizer.learning_rate = 0.5
    optimizer.apply_gradients([(tf.constant(1.0), variable)])
    assert float(variable) == -1.5
    with pytest.raises(ValueError):
        optimizer.apply_gradients([(None, variable)])


def test_schedules():
    schedules = tf.optimizers.schedules
    for schedule, want in [
        (schedules.ExponentialDecay(1.0, 2, 0.25), [1, 0.5, 0.25, 0.125]),
        (schedules.InverseTimeDecay(1.0, 2, 1.0, staircase=True), [1, 1, 0.5, 0.5]),
        (schedules.PiecewiseConstantDecay([0, 2], [3.0, 2.0, 1.0]), [3, 2, 2, 1]),
        (schedules.PolynomialDecay(1.0, 2, 0.0, cycle=True), [1, 0.5, 0, 0.25]),
        (schedules.CosineDecay(0.0, 2, warmup_target=1.0, warmup_steps=1), [0, 1, 0.5, 0]),
    ]:
        variable, optimizer = tf.Variable(0.0), tf.optimizers.SGD(schedule)
        for _ in want:
            optimizer.apply_gradients([(tf.constant(-1.0), variable)])
        np.testing.assert_allclose([float(schedule(step)) for step in range(4)], want, atol=1e-6)
        assert float(variable) == pytest.approx(sum(want))


def test_version_1_schedules():
    with tf.Graph().as_default(), v1.Session() as session:
        step = tf.constant(1)
        rates = [
            v1.train.exponential_decay(1.0, step, 2, 0.25),
            v1.train.inverse_time_decay(1.0, step, 1, 1.0),
            v1.train.piecewise_constant(step, [1], [0.5, 0.0]),
            v1.train.polynomial_decay(1.0, step, 2, 0.0),
            v1.train.cosine_decay(1.0, step, 2),
        ]
        np.testing.assert_allclose(session.run(rates), 0.5, 1e-6)


def test_constraints_apply_after_the_update():
    variable = tf.Variable([1.0, -1.0], constraint=lambda value: tf.maximum(value, 0.0))
    v1.train.GradientDescentOptimizer(0.5).minimize(lambda: tf.reduce_sum(variable))
    np.testing.assert_array_equal(variable.numpy(), [0.5, 0])
