"""Values, calls, branches and loops of both kinds."""

import numpy as np
from harness import case, f32, graph, i32, i64, rand, strings

for op in ("Identity", "Snapshot", "StopGradient", "PreventGradient"):
    for x in (rand((2, 3)), i64(7), strings(["a", "b" * 40]), rand((0, 2))):
        case(op, x)
case("IdentityN", [rand((2,)), i32([[1]]), strings("x")])
case("PlaceholderWithDefault", rand((2, 3)), shape=[None, 3])
case("PlaceholderWithDefault", rand((2, 3)), shape=[None, 4])
case("LoopCond", True)


@graph
def constants(tf, run):
    for dtype in (tf.float16, tf.bfloat16, tf.float64, tf.int8, tf.uint16, tf.uint64, tf.complex64):
        run([tf.constant(3, dtype), tf.constant(2, dtype, (9, 9)), tf.constant([1, 2], dtype)])
    run([tf.constant(True, shape=(3,)), tf.constant("long" * 9, shape=(70,)), tf.zeros((0, 3))])


@graph
def placeholders(tf, run):
    x = tf.compat.v1.placeholder(tf.float32, (None, 2))
    y = tf.compat.v1.placeholder(tf.float32, ())
    default = tf.compat.v1.placeholder_with_default(2.0, ())
    middle = x * default
    out = middle + tf.cast(tf.shape(x)[1], tf.float32) + y
    run(out)
    run([out, out], {x: [[1, 2]], y: 1})
    run(out, {x: [[1, 2], [3, 4]], y: 1, default: 5})
    run(out, {x: [[1, 2]], y: 1, middle: [[7, 8]]})
    run(tf.no_op())


@graph
def fake_param(tf, run):
    return tf.size(tf.raw_ops.FakeParam(dtype=tf.float32, shape=[2, 3]))


@graph
def nested_calls(tf, run):
    total = tf.Variable(1.0)

    @tf.function
    def inner(a, b):
        return a * b, a - b

    @tf.function
    def outer(a):
        before = total.read_value()
        total.assign_add(tf.reduce_sum(inner(a, a)[0]))
        return before, total.read_value(), inner(a, before)[1]

    run(total.initializer)
    x = run.feed(f32([1, 2]))
    run(outer(x))
    run(outer(x)[0])
    run(total.read_value())


@graph
def function_as_op(tf, run):
    from tensorflow.python.framework import function

    @function.Defun(tf.int32, func_name="Twice")
    def twice(n):
        return 2 * n

    run(twice(run.feed(i32(4))))


@graph
def symbolic_gradient(tf, run):
    from tensorflow.core.framework.attr_value_pb2 import AttrValue, NameAttrList
    from tensorflow.python.framework import function

    @function.Defun(tf.float32, tf.float32, func_name="Halved")
    def halved(x, dy):
        return dy / 2

    @function.Defun(tf.float32, func_name="Overridden", grad_func=halved)
    def overridden(x):
        return tf.exp(x)

    @function.Defun(tf.float32, tf.float32, tf.float32, func_name="Product")
    def product(x, y, unused):
        return tf.sin(x) * overridden(y), x + y

    product.add_to_graph(tf.compat.v1.get_default_graph())
    x, y, dy, dz = (run.feed(rand((2, 3))) for _ in range(4))
    gradient = tf.raw_ops.SymbolicGradient
    run(gradient(input=[x, y, x, dy, dz], Tout=[tf.float32] * 3, f=product))
    of_op = NameAttrList(name="Tanh", attr={"T": AttrValue(type=tf.float32.as_datatype_enum)})
    run(gradient(input=[x, dy], Tout=[tf.float32], f=of_op))


@graph
def condition_kinds(tf, run):
    yes = tf.function(lambda: tf.constant(1)).get_concrete_function()
    no = tf.function(lambda: tf.constant(0)).get_concrete_function()
    for value in (f32(0), f32(-1), i64(2), strings(""), strings("a"), rand((0,)), f32([0])):
        for cond in (run.feed(value), tf.constant(value)):
            run(
                tf.raw_ops.StatelessIf(
                    cond=cond, input=[], Tout=[tf.int32], then_branch=yes, else_branch=no
                )
            )


@graph(v1=True)
def raw_routing(tf, run):
    pred = tf.compat.v1.placeholder(tf.bool)
    off, on = tf.raw_ops.Switch(data=run.feed(f32([1, 2])), pred=pred)
    with tf.control_dependencies([tf.identity(on)]):
        trigger = tf.raw_ops.ControlTrigger()
        gated = tf.constant(5.0)
    with tf.control_dependencies([trigger]):
        always = tf.constant(6.0)
    for value in (False, True):
        run(tf.raw_ops.Merge(inputs=[-off, on]), {pred: value})
        run(on, {pred: value})
        run(gated, {pred: value})
        run(always, {pred: value})
    run(on, {pred: [True, False]})


@graph(v1=True)
def reference_loop(tf, run):
    variable = tf.compat.v1.Variable(2.0, use_resource=False)
    _, same = tf.while_loop(
        lambda i, ref: i < 3,
        lambda i, ref: (i + 1, tf.raw_ops.RefIdentity(input=ref)),
        [0, variable._ref()],
    )
    run(variable.initializer)
    run(tf.identity(same))


@graph(v1=True)
def references_alias(tf, run):
    variable = tf.compat.v1.Variable([1.0, 2.0], use_resource=False)
    with tf.control_dependencies([variable.assign_add([1, 1])]):
        after = tf.square(variable)
    run(after)
    run(variable.initializer)
    run(after)
    run(tf.square(variable))
    twin = tf.compat.v1.Variable(variable.initialized_value() * 2, use_resource=False)
    run(twin.initializer)
    run(twin.value())


for v1 in (False, True):

    @graph(v1=v1)
    def branches(tf, run):
        x = run.feed(f32([1, -2, 3]))
        pred, other = (tf.compat.v1.placeholder(tf.bool, ()) for _ in range(2))
        constant = tf.cond(pred, lambda: tf.constant(1.0), lambda: tf.constant(2.0))
        resized = tf.cond(pred, lambda: x[:1] * 2, lambda: tf.concat([x, x], 0))
        nested = tf.cond(
            pred, lambda: tf.cond(other, lambda: x, lambda: -x), lambda: tf.zeros_like(x)
        )
        shaped = tf.cond(other, lambda: tf.shape(x)[0], lambda: 9)
        for a, b in ((True, True), (False, True), (True, False), (False, False)):
            run([constant, resized + 1, nested, shaped], {pred: a, other: b})
        learning = tf.compat.v1.placeholder_with_default(False, ())
        folded = tf.cond(learning, lambda: x + 1, lambda: x * 3)
        run(folded)
        run(folded, {learning: True})

    @graph(v1=v1)
    def effects_in_branches(tf, run):
        count, never_set = tf.Variable(0), tf.Variable(5)
        which = tf.compat.v1.placeholder(tf.int32, ())
        choices = [lambda: count.assign_add(1), lambda: count + 0, lambda: never_set + 0]
        pick = tf.switch_case(which, [lambda f=f: tf.identity(f()) for f in choices])
        plain = tf.switch_case(which, [lambda: 10, lambda: 11, lambda: 12])
        run(count.initializer)
        for index in (0, 1, 0, 2, 1, -1, 7):
            run(pick, {which: index})
            run(plain, {which: index})

    @graph(v1=v1)
    def loops(tf, run):
        n = tf.compat.v1.placeholder(tf.int32, ())
        x = run.feed(f32([1, 2]), (2,))
        swapped = tf.while_loop(
            lambda i, a, b: i < n, lambda i, a, b: (i + 1, b, a + b * x), [0, x, x * 2]
        )
        grown = tf.while_loop(
            lambda i, a: i < n,
            lambda i, a: (i + 1, tf.concat([a * 2, x], 0)),
            [0, x],
            [tf.TensorShape(()), tf.TensorShape([None])],
        )[1]
        outside = tf.square(x)
        replaced = tf.while_loop(lambda i, a: i < n, lambda i, a: (i + 1, outside), [0, -x])[1]
        for count in (3, 0, 1, 6):
            run([swapped, grown + 1, replaced * tf.exp(x)], {n: count})

    @graph(v1=v1)
    def nested_loops(tf, run):
        n = tf.compat.v1.placeholder(tf.int32, ())
        total = tf.Variable(0)

        def outer(i, sum_):
            def inner(j, s):
                return j + 1, tf.cond(j % 2 > 0, lambda: s + i * j, lambda: s + 1)

            with tf.control_dependencies([total.assign_add(i)]):
                return i + 1, tf.while_loop(lambda j, s: j < i, inner, [0, sum_])[1]

        def loop():
            return tf.while_loop(lambda i, s: i < n, outer, [0, 0])[1]

        result = tf.cond(n > 1, loop, lambda: -1)
        run(total.initializer)
        for count in (5, 0, 2):
            run(result, {n: count})
            run(total.read_value())

    @graph(v1=v1)
    def recurrent_loop_and_its_gradient(tf, run):
        steps = tf.compat.v1.placeholder(tf.float32, (None, None, 3))
        w, u = tf.Variable(rand((3, 4))), tf.Variable(rand((4, 4)))
        start = tf.zeros([tf.shape(steps)[1], 4])
        states = tf.scan(lambda h, x: tf.tanh(x @ w + h @ u), steps, start)
        backwards = tf.scan(lambda h, x: tf.tanh(x @ w + h @ u), steps, start, reverse=True)
        run([w.initializer, u.initializer])
        for shape in ((5, 2, 3), (130, 1, 3), (3, 100, 3), (5, 2, 3)):
            run([states, backwards], {steps: rand(shape)})
        gradients = tf.gradients(tf.reduce_sum(states), [w, u])
        run(gradients, {steps: rand((4, 2, 3))})

    @graph(v1=v1)
    def failure_inside_a_loop(tf, run):
        index = tf.compat.v1.placeholder(tf.int32, ())
        table = tf.constant([1.0, 2.0, 3.0])
        total = tf.while_loop(
            lambda i, s: i <= index, lambda i, s: (i + 1, s + tf.gather(table, i)), [0, 0.0]
        )[1]
        for last in (2, 5, 1):
            run(total, {index: last})

    @graph(v1=v1)
    def weights_follow_training(tf, run):
        w = tf.compat.v1.Variable(rand((5, 7)), use_resource=not v1)
        x = run.feed(rand((2, 5)))
        y = tf.nn.relu(x @ w + 0.5)
        train = w.assign_sub(0.1 * tf.gradients(tf.reduce_sum(y), w)[0]).op
        run(y)
        run(w.initializer)
        for repeats in (2, 1, 8, 1, 12):
            for _ in range(repeats):
                run(y)
            run(train)
        run(w.assign(np.ones((5, 7), np.float32)).op)
        run(y)
