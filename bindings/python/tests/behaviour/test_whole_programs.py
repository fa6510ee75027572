"""Programs that join many features, and the ways in which users extend them."""

import copy
import functools
import threading

import numpy as np
import pytest
from both import IS_TENON, tf

v1 = tf.compat.v1
function = functools.partial(tf.function, autograph=False)
close = functools.partial(np.testing.assert_allclose, rtol=2e-4, atol=1e-5)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def gradients(f, x, *variables):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x)
    return [tf.convert_to_tensor(each) for each in tape.gradient(y, [x, *variables])]


def in_each_mode(f, x, *variables):
    """The gradients from eager ops, through a call, and within a function."""
    yield gradients(f, x, *variables)
    yield gradients(function(f), x, *variables)
    yield function(lambda x: gradients(f, x, *variables))(x)


def assert_modes_agree(f, x, *variables):
    eager, *traced = in_each_mode(f, x, *variables)
    for found in traced:
        for got, want in zip(found, eager, strict=True):
            close(got, want)


def test_a_recurrent_network_over_an_embedding():
    table, kernel = tf.Variable(normal(7, 4)), tf.Variable(0.3 * normal(4, 4))
    ids = tf.constant([[1, 2], [2, 6], [0, 2]])

    def loss(first):
        def step(t, state, states):
            state = tf.tanh(tf.gather(table, ids[t]) + state @ kernel)
            state = tf.cond(t % 2 == 0, lambda: 1.5 * state, lambda: tf.nn.softmax(state))
            return t + 1, state, states.write(t, state)

        states = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        return tf.while_loop(lambda t, *_: t < 3, step, (tf.constant(0), first, states))[2].stack()

    assert_modes_agree(lambda x: loss(x) ** 2, tf.constant(normal(2, 4)), table, kernel)
    with tf.GradientTape() as tape:
        y = function(loss)(tf.zeros([2, 4]))
    assert isinstance(tape.gradient(y, table), tf.Tensor)  # A loop makes it dense.


@pytest.mark.parametrize("add", [tf.add, tf.nn.bias_add])
@pytest.mark.parametrize("window", [(2, 2, "VALID"), (3, 2, "SAME"), (2, 1, "VALID")])
def test_a_traced_convnet_trains_as_an_eager_one_does(add, window):
    images = tf.constant(normal(3, 7, 8, 2))

    def train(wrap):
        weights = [tf.Variable(0.3 * normal(*s)) for s in [(3, 3, 2, 11), (11,), (11, 5), (5,)]]

        def logits(x):
            x = tf.nn.relu(add(tf.nn.conv2d(x, weights[0], 1, "SAME"), weights[1]))
            x = tf.reduce_mean(tf.nn.max_pool2d(x, *window), [1, 2])
            return tf.tanh(add(x @ weights[2], weights[3]))

        def step():
            with tf.GradientTape() as tape:
                (slope,) = gradients(logits, images)
                loss = tf.reduce_sum(logits(images) ** 2) + tf.reduce_sum(slope**2)
            for weight, gradient in zip(weights, tape.gradient(loss, weights)):
                weight.assign_sub(0.01 * gradient)

        step = wrap(step)
        step()
        step()
        return weights

    for got, want in zip(train(function), train(lambda f: f)):
        close(got.numpy(), want.numpy())


def test_a_trained_bias_may_change_its_shape():
    kernel = tf.Variable(normal(2, 3))
    bias = tf.Variable(normal(3), shape=tf.TensorShape(None))

    @function
    def step(add, x):
        kernel.assign(kernel + 0)
        bias.assign(bias + 0)
        return tf.nn.relu(add(x @ kernel, bias))

    x = normal(4, 2)
    for shape in [(3,), (), (4, 1), (4, 3), (2, 1, 3), (1,)]:
        bias.assign(normal(*shape))
        close(step(tf.add, x), np.maximum(x @ kernel.numpy() + bias.numpy(), 0))
    if IS_TENON:  # TensorFlow's own fusion loses this check.
        with pytest.raises(tf.errors.InvalidArgumentError):
            step(tf.nn.bias_add, x)


def test_a_custom_gradient_in_a_branch_uses_tensors_from_outside():
    w = tf.Variable(2.0)

    @tf.custom_gradient
    def scale(x):
        return x * w, lambda dy, variables: (10 * dy, [100 * dy * x])

    def f(x):
        return tf.cond(x > 0, lambda: scale(x), lambda: x)

    close(function(lambda x: gradients(f, x, w))(tf.constant(3.0)), [10, 300])


def test_recomputed_and_passed_gradients():
    w, x = tf.Variable(2.0), tf.constant(3.0)
    for found in in_each_mode(lambda x: tf.recompute_grad(lambda t: tf.sin(t * w))(x), x, w):
        close(found, [2 * np.cos(6), 3 * np.cos(6)])
    for found in in_each_mode(tf.grad_pass_through(lambda t: tf.round(t)), x):
        close(found, [1])


def test_a_registered_gradient_overrides_a_rule():
    @tf.RegisterGradient("TimesInputAndOutput")
    def _(op, dy):
        return dy * op.inputs[0] * op.outputs[0]

    def f(x):
        with v1.get_default_graph().gradient_override_map({"Square": "TimesInputAndOutput"}):
            return tf.square(x)

    close(gradients(function(f), tf.constant(3.0)), [27])
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = tf.constant(2.0)
        close(session.run(tf.gradients(f(x), x)), [8])
        with graph.gradient_override_map({"Sin": "NotRegistered"}):
            y = tf.sin(x)
        with pytest.raises(LookupError):
            tf.gradients(y, x)
    with pytest.raises(KeyError):
        tf.RegisterGradient("TimesInputAndOutput")(f)


def test_graphs_call_python():
    x, seen = tf.constant(3.0), []
    for found in in_each_mode(lambda x: tf.py_function(lambda t: t * t, [x], tf.float32), x):
        close(found, [6])
    for found in in_each_mode(lambda x: tf.numpy_function(np.square, [x], tf.float32) * x, x):
        close(found, [9])

    @function
    def log(word):
        tf.numpy_function(seen.append, [word], [])
        return tf.map_fn(lambda n: tf.py_function(lambda t: 2 * t, [n], tf.int32), tf.range(3))

    assert [log(tf.constant(word)).numpy().tolist() for word in "ab"] == [[0, 2, 4]] * 2
    assert seen == [b"a", b"b"]
    with tf.Graph().as_default(), v1.Session() as session:
        fed = v1.placeholder(tf.float32)
        assert session.run(v1.py_func(np.negative, [fed], [tf.float32]), {fed: 2}) == [-2]


@pytest.mark.parametrize(
    "func, error",
    [
        (lambda: int("a"), "InvalidArgumentError"),
        (lambda: 1.0, "InvalidArgumentError"),
        (lambda: next(iter(())), "OutOfRangeError"),
        (lambda: {}["a"], "UnknownError"),
    ],
)
def test_a_python_function_fails_its_graph(func, error):
    with pytest.raises(getattr(tf.errors, error)):
        function(lambda: tf.numpy_function(func, [], tf.float32))()


def test_threads_share_a_function_that_calls_python():
    w, results = tf.Variable(2.0), {}
    f = function(lambda x: w * x * tf.numpy_function(np.negative, [x], tf.float32))

    def work(n):
        results[n] = [float(gradients(f, tf.constant(float(n)), w)[1]) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [-n * n] * 10 for n in range(4)}


def test_a_module_shares_the_containers_that_it_is_given(tmp_path):
    module, layers, named = tf.Module(), [], {}
    module.layers, module.named = layers, named
    layers.append(tf.Variable(1.0))
    named["a"] = [tf.Variable(2.0)]
    module.layers.append(tf.Variable(3.0))
    module.named["b"] = tf.Variable(4.0)
    assert (len(layers), list(named)) == (2, ["a", "b"])
    assert [float(each) for each in copy.deepcopy(module).variables] == [1, 3, 2, 4]
    if IS_TENON:  # TensorFlow refuses to save what was changed behind its back.
        path = tf.train.Checkpoint(module=module).write(str(tmp_path / "c"))
        assert tf.train.load_variable(path, "module/named/a/0/.ATTRIBUTES/VARIABLE_VALUE") == 2
    del layers[0]
    assert [float(each) for each in module.variables] == [3, 2, 4]


def test_creators_nest():
    def frozen(create, **options):
        return create(**{**options, "trainable": False, "name": f"frozen_{options['name']}"})

    with tf.variable_creator_scope(frozen):
        with tf.variable_creator_scope(lambda create, **options: create(**options | {"name": "a"})):
            inner = tf.Variable(1.0)
        outer = v1.get_variable("b", [1])
    assert [(v.name, v.trainable) for v in (inner, outer, tf.Variable(1.0))] == [
        ("frozen_a:0", False),
        ("frozen_b:0", False),
        ("Variable:0", True),
    ]


class Averaging(v1.train.Optimizer):
    """Subtracts the mean of all gradients so far."""

    def __init__(self):
        super().__init__(False, "Averaging")

    def _count(self):
        return self._get_non_slot_variable("count", v1.get_default_graph())

    def _create_slots(self, var_list):
        self._create_non_slot_variable(1.0, "count", var_list[0])
        for variable in var_list:
            self._zeros_slot(variable, "sum", self._name)

    def _apply_dense(self, grad, var):
        return var.assign_sub(self.get_slot(var, "sum").assign_add(grad) / self._count()).op

    _resource_apply_dense = _apply_dense

    def _resource_apply_sparse(self, grad, handle, indices):
        return handle.scatter_sub(tf.IndexedSlices(grad * grad, indices)).op

    def _finish(self, update_ops, name_scope):
        with tf.control_dependencies(update_ops):
            return tf.group(self._count().assign_add(1.0), name=name_scope)


def test_an_optimizer_of_the_users_own():
    with tf.Graph().as_default(), v1.Session() as session:
        reference = v1.Variable(0.0, name="r", use_resource=False)
        resource, table = tf.Variable(0.0, name="v"), tf.Variable([0.0, 0.0], name="t")
        loss = reference + 2 * resource + tf.reduce_sum(tf.gather(table, [1, 1]))
        optimizer, step = Averaging(), v1.train.get_or_create_global_step()
        train = optimizer.minimize(loss, step)
        session.run(v1.global_variables_initializer())
        session.run(train)
        session.run(train)
        assert session.run([reference, resource, table[1], step]) == [-2, -4, -8, 2]
        assert optimizer.get_slot(resource, "sum").name == "v/Averaging:0"


def test_signatures_tell_lists_from_tuples():
    f = function(lambda pair: pair[0] * 2, input_signature=[[tf.TensorSpec([])] * 2])
    concrete = f.get_concrete_function()
    for each in (f, concrete):
        assert each([1.0, 2.0]) == 2
        with pytest.raises(TypeError):
            each((1.0, 2.0))
    assert list(concrete.function_type.parameters) == ["pair"]
    assert [spec.shape for spec in concrete.function_type.flat_inputs] == [(), ()]
    assert concrete.function_type.output == tf.TensorSpec([])
