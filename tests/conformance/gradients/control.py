"""Calls, branches and loops. Where TensorFlow fails, finite differences stand in."""

from harness import differentiated, f32, float64, i32, rand


def variable(tf, run, shape):
    made = tf.Variable(rand(shape))
    run(made.initializer)
    return made


@differentiated
def nested_calls(tf, run):
    inner = tf.function(lambda a, b: (tf.sin(a) * b, tf.shape(a)[0], a))

    @tf.function
    def outer(a, b, unused):
        product, rows, same = inner(a, b)
        return tf.tanh(product) * tf.cast(rows, tf.float32), inner(same, product)[0]

    xs = [run.feed(rand(shape)) for shape in [(2, 3), (3,), ()]]
    return outer(*xs), xs


@differentiated
def call_with_an_unused_result(tf, run):
    a, b = run.feed(rand((2,))), run.feed(rand((3,)))
    return tf.function(lambda: (tf.exp(a), tf.exp(b)))()[0], [a, b]


@differentiated
def call_that_reads_variables(tf, run):
    table, weights = variable(tf, run, (5, 2)), variable(tf, run, (2, 2))
    embed = tf.function(lambda ids: tf.gather(table, ids))
    layer = tf.function(lambda ids: tf.tanh(embed(ids) @ weights) + embed(ids[:1]))
    return layer(run.feed(i32([4, 0, 4]))), [table, weights]


@differentiated
def call_of_any_shape(tf, run):
    anything = [tf.TensorSpec(None)] * 2
    function = tf.function(lambda a, b: tf.reduce_mean(a * b + tf.square(b)), anything)
    xs = [run.feed(rand((2, 1))), run.feed(rand((3,)))]
    return [function(*xs), function(xs[1], xs[1])], xs


@differentiated(numeric=True)
def function_as_op(tf, run):
    from tensorflow.python.framework import function

    @function.Defun(tf.float64, tf.float64, func_name="Wave")
    def wave(a, b):
        return tf.sin(a * b)

    xs = [run.feed(rand((3,), float64)) for _ in range(2)]
    return tf.ensure_shape(wave(*xs), [3]), xs


@differentiated(orders=1)
def function_with_a_gradient_entry(tf, run):
    from tensorflow.python.framework import function

    thrice = function.Defun(tf.float32, tf.float32, func_name="Thrice")(lambda x, dy: 3 * x * dy)
    overridden = function.Defun(tf.float32, func_name="Rounded", grad_func=thrice)
    x = run.feed(rand((3,)))
    return overridden(lambda x: tf.floor(x))(x), x


@differentiated(numeric=True)
def symbolic_gradient(tf, run):
    from tensorflow.python.framework import function

    wave = function.Defun(tf.float64, func_name="Ripple")(lambda x: tf.sin(x) * x)
    wave.add_to_graph(tf.compat.v1.get_default_graph())
    xs = [run.feed(rand((3,), float64)) for _ in range(2)]
    return tf.raw_ops.SymbolicGradient(input=xs, Tout=[tf.float64], f=wave), xs


for taken in (True, False):

    @differentiated(name=f"stateless_if_{taken}")
    def _(tf, run, taken=taken):
        a, b, c = (run.feed(rand(shape)) for shape in [(2, 3), (3,), (2, 3)])
        ys = tf.cond(run.feed(taken), lambda: (tf.sin(a) * b, a), lambda: (tf.exp(a * c), c))
        return ys, [a, b, c]

    @differentiated(name=f"if_with_variables_{taken}")
    def _(tf, run, taken=taken):
        one, both, mixed = (variable(tf, run, (4, 2)) for _ in range(3))

        def gathers():
            return tf.gather(one, [1, 1]) * tf.gather(both, [0, 3]) * tf.gather(mixed, [2, 0])

        def others():
            return tf.gather(both, tf.constant([2, 2], tf.int64)) * tf.reduce_sum(mixed)

        return tf.cond(run.feed(taken), gathers, others), [one, both, mixed]

    @differentiated(name=f"nested_if_{taken}", numeric=True)
    def _(tf, run, taken=taken):
        x, flag = run.feed(rand((3,), float64)), run.feed(taken)

        def inner():
            return tf.cond(flag, lambda: tf.sin(x * x), lambda: tf.cos(x)) * x

        return tf.cond(run.feed(True), inner, lambda: x), x

    @differentiated(name=f"version_1_cond_{taken}", v1=True)
    def _(tf, run, taken=taken):
        a, b, table = run.feed(rand((2,))), run.feed(rand((2,))), run.feed(rand((3, 2)))
        flag = run.feed(taken)

        def inner():
            return tf.cond(
                tf.logical_not(flag), lambda: b * b, lambda: tf.gather(table, [1])[0] * a
            )

        return tf.cond(flag, lambda: tf.sin(a) * inner(), lambda: a + b), [a, b, table]

    @differentiated(name=f"version_1_references_{taken}", v1=True, orders=1)
    def _(tf, run, taken=taken):
        made = tf.compat.v1.Variable(rand((2,)))
        run(made.initializer)
        no, yes = tf.raw_ops.RefSwitch(data=made, pred=run.feed(taken))
        merged = tf.raw_ops.RefMerge(inputs=[no, yes])[0]
        return tf.square(merged), made


for index in (0, 1, 7):

    @differentiated(name=f"stateless_case_{index}")
    def _(tf, run, index=index):
        a, b = run.feed(rand((2,))), run.feed(rand((2,)))
        branches = [lambda: tf.sin(a), lambda: a * b * b, lambda: tf.exp(b)]
        return tf.switch_case(run.feed(i32(index)), branches), [a, b]


@differentiated
def case_with_a_variable(tf, run):
    x, weights = run.feed(rand((2,))), variable(tf, run, (2,))
    branches = [lambda: x, lambda: tf.sin(x * weights)]
    return tf.switch_case(run.feed(i32(1)), branches), [x, weights]


for count in (0, 3):

    @differentiated(name=f"stateless_while_{count}")
    def _(tf, run, count=count):
        a, b, c, scale = (run.feed(rand(shape)) for shape in [(2,), (2,), (2,), ()])
        limit = run.feed(i32(count))

        def body(i, a, b, c):
            return i + 1, tf.sin(b) * scale, c * tf.cast(i + 1, tf.float32), c + 1

        return tf.while_loop(lambda i, *_: i < limit, body, [0, a, b, c])[1], [a, b, c, scale]

    @differentiated(name=f"recurrent_network_{count}", orders=1)
    def _(tf, run, count=count):
        table, weights = variable(tf, run, (5, 2)), variable(tf, run, (2, 2))
        ids, start = run.feed(i32([[4, 1], [0, 0], [4, 2]])), run.feed(rand((2, 2)))
        limit = run.feed(i32(count))

        def body(i, state, states):
            state = tf.tanh(tf.gather(table, ids[i]) + state @ weights)
            return i + 1, state, states.write(i, state)

        states = tf.TensorArray(tf.float32, 3, element_shape=(2, 2))
        _, last, states = tf.while_loop(lambda i, *_: i < limit, body, [0, start, states])
        return [last, states.stack()], [table, weights, start]


@differentiated(numeric=True)
def loop_whose_variable_grows(tf, run):
    x = run.feed(rand((2,), float64))
    (grown,) = tf.while_loop(
        lambda y: tf.size(y) < 7,
        lambda y: [tf.concat([tf.sin(y), x * x], 0)],
        [x],
        [tf.TensorShape([None])],
    )
    return tf.ensure_shape(grown, [8]), x


@differentiated(numeric=True, orders=3)
def loops_in_branches_in_loops(tf, run):
    x, scale = run.feed(rand((2,), float64)), run.feed(rand((), float64))
    step = tf.function(lambda y: tf.sin(y * scale) + y)

    def inner(i, y):
        return tf.while_loop(lambda j, _: j <= i, lambda j, z: (j + 1, step(z)), [0, y])[1]

    def body(i, y):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: inner(i, y), lambda: y * x)

    return tf.while_loop(lambda i, _: i < 3, body, [0, x])[1], [x, scale]


@differentiated(numeric=True)
def scan_and_map(tf, run):
    rows, start = run.feed(rand((3, 2), float64)), run.feed(rand((2,), float64))
    running = tf.scan(lambda total, row: tf.sin(total * row), rows, start)
    return tf.map_fn(lambda row: row * tf.reduce_sum(row * start), running), [rows, start]


@differentiated(numeric=True)
def loop_that_reads_items_twice(tf, run):
    rows = run.feed(rand((3, 2), float64))
    items = tf.TensorArray(tf.float64, 3).unstack(rows)

    def body(i, total, items):
        return i + 1, tf.sin(total + items.read(i)) * items.read(0), items

    _, total, same = tf.while_loop(lambda i, *_: i < 3, body, [0, rows[1], items])
    return [total, tf.square(same.stack())], rows


@differentiated(numeric=True)
def raw_loop_without_a_counter(tf, run):
    spec = [tf.TensorSpec([], tf.float64)] * 2
    condition = tf.function(lambda x, _: x < 20).get_concrete_function(*spec)
    body = tf.function(lambda x, y: (x * y + 1, y)).get_concrete_function(*spec)
    xs = [run.feed(float64.type(1.5)), run.feed(float64.type(1.7))]
    return tf.raw_ops.While(input=xs, cond=condition, body=body), xs


@differentiated(numeric=True)
def what_tensorflow_has_differentiated(tf, run):
    x, flag = run.feed(rand((2,), float64)), run.feed(f32(1)) > 0
    y = tf.cond(flag, lambda: tf.sin(x * x), lambda: x)
    y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.cos(y) * x), [0, y])[1]
    return tf.ensure_shape(tf.gradients(y, x)[0], [2]), x
