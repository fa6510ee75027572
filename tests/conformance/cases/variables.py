"""Resource and reference variables, and the optimizers that update them."""

import numpy as np
from harness import ALL, COMPLEXES, FLOATS, HALVES, NUMERIC, f32, graph, i32, i64, rand


def new_variable(tf, run, value, ref=False):
    """A variable that holds `value`, and a read of it."""
    ops = tf.raw_ops
    if ref:
        variable = ops.VariableV2(shape=value.shape, dtype=value.dtype)
        run(ops.Assign(ref=variable, value=value))
        return variable, tf.identity(variable)
    name = tf.compat.v1.get_default_graph().unique_name("variable")
    variable = ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=name)
    run(ops.AssignVariableOp(resource=variable, value=value))
    return variable, ops.ReadVariableOp(resource=variable, dtype=value.dtype)


@graph
def resource_life_cycle(tf, run):
    ops = tf.raw_ops
    handle = ops.VarHandleOp(dtype=tf.float32, shape=[None, 2], shared_name="v")
    twin = ops.VarHandleOp(dtype=tf.float32, shape=None, shared_name="v")
    stranger = ops.VarHandleOp(dtype=tf.float32, shape=None, shared_name="v", container="other")
    value = tf.compat.v1.placeholder(tf.float32)
    read = ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    shapes = [
        ops.VariableShape(input=h, out_type=t) for h in (handle, twin) for t in ("int32", "int64")
    ]
    initialized = [ops.VarIsInitializedOp(resource=h) for h in (handle, twin, stranger)]
    add = ops.AssignAddVariableOp(resource=handle, value=value)
    for fetch in (initialized, read, shapes):
        run(fetch)
    run(add, {value: rand((1, 2))})
    run(ops.DestroyResourceOp(resource=handle, ignore_lookup_error=False))
    for rows in (1, 0, 3):
        run(ops.AssignVariableOp(resource=twin, value=value), {value: rand((rows, 2))})
        run([read, shapes, initialized, ops.DisableCopyOnRead(resource=handle)])
    run(
        ops.AssignVariableOp(resource=twin, value=value, validate_shape=True), {value: rand((4, 2))}
    )
    run(add, {value: rand((1, 2))})
    run(ops.ReadVariableOp(resource=stranger, dtype=tf.float32))
    run(ops.DestroyResourceOp(resource=handle))
    run(initialized)
    run(read)


@graph
def reads_are_snapshots(tf, run):
    variable, before = new_variable(tf, run, f32([1, 2]))
    with tf.control_dependencies([before]):
        add = tf.raw_ops.AssignAddVariableOp(resource=variable, value=before)
    with tf.control_dependencies([add]):
        return before + 0, tf.raw_ops.ReadVariableOp(resource=variable, dtype=tf.float32)


@graph(v1=True)
def reference_life_cycle(tf, run):
    ops = tf.raw_ops
    variable = ops.VariableV2(shape=[2], dtype=tf.float32)
    legacy = ops.Variable(shape=[], dtype=tf.float32)
    value = tf.compat.v1.placeholder(tf.float32)
    run(ops.IsVariableInitialized(ref=variable))
    run(tf.identity(variable))
    run(ops.AssignAdd(ref=variable, value=value), {value: rand(2)})
    for size in (3, 2, 3):
        run(ops.Assign(ref=variable, value=value), {value: rand(size)})
    run(ops.AssignSub(ref=ops.AssignAdd(ref=variable, value=value), value=[1, 1]), {value: rand(2)})
    run(ops.AssignSub(ref=variable, value=value), {value: rand(5)})
    for target in (variable, legacy):
        run(ops.Assign(ref=target, value=rand((2, 3)), validate_shape=False))
    run([variable, legacy, ops.IsVariableInitialized(ref=variable)])


@graph(v1=True)
def temporary_variable(tf, run):
    ops = tf.raw_ops
    ref = ops.TemporaryVariable(shape=[3], dtype=tf.float32, var_name="sum")
    ref = ops.AssignAdd(ref=ops.Assign(ref=ref, value=rand(3)), value=rand(3))
    return ops.DestroyTemporaryVariable(ref=ref, var_name="sum")


@graph
def counters(tf, run):
    for start in (i32(0), i64(1)):
        ref, _ = new_variable(tf, run, start, ref=True)
        handle, read = new_variable(tf, run, start)
        for _ in range(3):
            run(tf.raw_ops.CountUpTo(ref=ref, limit=2))
            run(tf.raw_ops.ResourceCountUpTo(resource=handle, limit=2, T=start.dtype))
        run([ref, read])


@graph
def every_dtype(tf, run):
    ops = tf.raw_ops
    for dtype in ALL:
        handle, read = new_variable(tf, run, rand((5, 7), dtype))
        ref, _ = new_variable(tf, run, rand((5, 7), dtype), ref=True)
        if dtype in NUMERIC:
            run(ops.AssignAddVariableOp(resource=handle, value=rand((5, 7), dtype)))
            run(ops.AssignSubVariableOp(resource=handle, value=rand((5, 7), dtype)))
            run(ops.AssignAdd(ref=ref, value=rand((5, 7), dtype)))
            run(ops.AssignSub(ref=ref, value=rand((5, 7), dtype)))
        run([read, ref])


SCALARS = {
    "alpha": 0.1,
    "lr": 0.1,
    "momentum": 0.9,
    "rho": 0.8,
    "epsilon": 0.01,
    "beta1": 0.9,
    "beta2": 0.75,
    "beta1_power": 0.5,
    "beta2_power": 0.25,
    "l1": 0.3,
    "l2": 0.2,
    "l2_shrinkage": 0.1,
    "lr_power": -0.5,
}
EVERY_FORM = ["Apply", "ResourceApply", "SparseApply", "ResourceSparseApply"]
FRACTIONS = FLOATS + HALVES + COMPLEXES
NO_BFLOAT16 = [*FLOATS, np.float16, *COMPLEXES]
OPTIMIZERS = {  # Forms, dtypes, and the attribute that changes the rule.
    "GradientDescent": (EVERY_FORM[:2], FRACTIONS, {}),
    "Momentum": (EVERY_FORM, FRACTIONS, {"use_nesterov": True}),
    "KerasMomentum": (EVERY_FORM[1::2], FRACTIONS, {"use_nesterov": True}),
    "Adagrad": (EVERY_FORM, FRACTIONS, {"update_slots": False}),
    "AdagradV2": (EVERY_FORM, FRACTIONS, {"update_slots": False}),
    "Adadelta": (EVERY_FORM, FRACTIONS, {}),
    "RMSProp": (EVERY_FORM, NO_BFLOAT16, {}),
    "CenteredRMSProp": (EVERY_FORM, NO_BFLOAT16, {}),
    "Adam": (EVERY_FORM[:2], FRACTIONS, {"use_nesterov": True}),
    "AdamWithAmsgrad": (EVERY_FORM[1:2], FLOATS + HALVES, {}),
    "AdaMax": (EVERY_FORM[:2], [*FLOATS, np.float16], {}),
    "ProximalAdagrad": (EVERY_FORM, FLOATS, {}),
    "Ftrl": (EVERY_FORM, FLOATS + HALVES, {"multiply_linear_by_lr": True}),
    "FtrlV2": (EVERY_FORM, FLOATS + HALVES, {"multiply_linear_by_lr": True}),
}


def train(tf, run, op, dtype=np.float32, shape=(5, 3), grad_shape=None, indices=(3, 0, 3), **given):
    """Takes two steps with `op`, and fetches the variable and its slots."""
    from tensorflow.python.framework import op_def_registry

    if grad_shape is None:
        grad_shape = (len(indices), *shape[1:]) if "Sparse" in op else shape
    arguments, reads = dict(given), []
    for name in (arg.name for arg in op_def_registry.get(op).input_arg):
        if name in SCALARS:
            arguments[name] = run.feed(np.array(given.get(name, SCALARS[name]), dtype))
        elif name in ("grad", "delta"):
            arguments[name] = run.feed(rand(grad_shape, dtype, -1, 1), tf.TensorShape(None))
        elif name == "indices":
            arguments[name] = run.feed(i32(indices) if dtype == np.float32 else i64(indices))
        else:
            value = rand(shape, dtype, *((-0.3, 0.3) if name == "mg" else (0.5, 1.5)))
            arguments[name], read = new_variable(tf, run, value, ref="Resource" not in op)
            reads.append(read)
    step = getattr(tf.raw_ops, op)(**arguments)
    run(step)
    run(step)
    run(reads)


def optimizer_cases(name, forms, dtypes, option):
    def steps(tf, run):
        for form in forms:
            train(tf, run, form + name)
            train(tf, run, form + name, shape=(4,), **option)
        for dtype in dtypes:
            # Ftrl divides a difference by the rate, which magnifies 16-bit rounding.
            for form in forms[:2]:
                train(tf, run, form + name, dtype, **({"lr": 1} if "Ftrl" in name else {}))
        train(tf, run, forms[-1] + name, np.float64, **option)

    steps.__name__ = steps.__qualname__ = "apply_" + name
    graph(steps, repeat=1)


for name, (forms, dtypes, option) in OPTIMIZERS.items():
    optimizer_cases(name, forms, dtypes, option)


@graph(repeat=1)
def optimizer_shapes(tf, run):
    for shape in ((), (0, 3), (2, 1, 2, 1, 2, 3), (300, 301)):
        train(tf, run, "ResourceApplyAdam", shape=shape)
    train(tf, run, "ResourceApplyMomentum", np.float16, shape=(700,))
    train(tf, run, "ResourceSparseApplyAdagrad", indices=())
    train(
        tf,
        run,
        "ResourceSparseApplyMomentum",
        shape=(200, 64),
        indices=rand(900, np.int32, 0, 200),
        lr=0.01,
    )
    train(tf, run, "ResourceApplyFtrl", lr_power=-0.7)


@graph(repeat=1)
def optimizer_errors(tf, run):
    train(tf, run, "ResourceApplyAdam", grad_shape=(3, 5))
    train(tf, run, "ApplyMomentum", grad_shape=(5,))
    train(tf, run, "ResourceSparseApplyMomentum", grad_shape=(3, 2))
    train(tf, run, "ResourceSparseApplyMomentum", grad_shape=(2, 3))
    for index in (-1, 5):
        train(tf, run, "ResourceSparseApplyAdagrad", indices=[index])
    for wrong in ({"lr": 0}, {"l1": -1}, {"l2": -1}, {"l2_shrinkage": -1}, {"lr_power": 1}):
        train(tf, run, "ResourceApplyFtrlV2", **wrong)
        train(tf, run, "ResourceSparseApplyFtrlV2", **wrong)
    for wrong in ({"lr": -1}, {"l1": -1}):
        train(tf, run, "ResourceApplyProximalAdagrad", **wrong)
        train(tf, run, "ResourceSparseApplyProximalAdagrad", **wrong)
    unset = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="unset")
    run(tf.raw_ops.ResourceApplyGradientDescent(var=unset, alpha=1.0, delta=1.0))
