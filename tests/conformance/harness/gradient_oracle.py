"""Asks real TensorFlow for gradients, and caches its answers. Never imported beside Tenon.

usage: python -m harness.gradient_oracle OP...     (reads the cases' keys from standard input)
"""

import contextlib
import inspect
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework.ops import _gradient_registry

from . import answers, op_graphs, values as v
from .answers import Variant
from .cases import content_hash
from .client import DTYPE_NUMBERS
from .gradient_cases import (
    DIFFERENTIABLE,
    GradientAnswer,
    Level,
    densified,
    gradient_cases,
    key_of,
    random_like,
)
from .isolation import Crash, isolated
from .oracle import CONFIG, Recorder

v1 = tf.compat.v1
# How TensorFlow declines: it has no rule, the rule gives up, or one of its ops has no kernel.
REFUSALS = (LookupError, NotImplementedError, TypeError, ValueError, tf.errors.OpError)
RENAMED = {"squeeze_dims": "axis"}


def is_differentiable(tensor):
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def draw_seeds(orders, y_values, x_values):
    """Returns a Level for each order, and the values of all their seeds."""
    levels, feeds = [], {}
    for order in range(orders):
        seeds = {f"seed{order}_{i}:0": random_like(y, [order, i]) for i, y in enumerate(y_values)}
        levels.append(Level(list(seeds)))
        feeds |= seeds
        y_values, x_values = x_values, [*x_values, *seeds.values()]
    return levels, feeds


def with_seeds(variant, seeds, shape_of):
    """Serialised messages merge when they are concatenated."""
    graph_def = v1.GraphDef()
    for name, array in seeds.items():
        node = graph_def.node.add(name=name.removesuffix(":0"), op="Placeholder")
        node.attr["dtype"].type = DTYPE_NUMBERS[array.dtype]
        op_graphs.write_shape(node.attr["shape"].shape, shape_of(array))
    variant.graph_def += graph_def.SerializeToString()
    return variant


def record(level, gradients, evaluate):
    level.sparse = [isinstance(each, tf.IndexedSlices) for each in gradients]
    parts = [
        [each.values, each.indices, each.dense_shape] if is_sparse else [each]
        for each, is_sparse in zip(gradients, level.sparse, strict=True)
    ]
    arrays = iter(evaluate([each for each in parts if each[0] is not None]))
    level.expected = [None if each[0] is None else densified(*next(arrays)) for each in parts]


def present(gradients, seeds):
    """The gradients that exist, made dense, and their seeds."""
    pairs = [(each, seed) for each, seed in zip(gradients, seeds, strict=True) if each is not None]
    return [tf.convert_to_tensor(each) for each, _ in pairs], [seed for _, seed in pairs]


def op_variants(node, feeds, seeds):
    """The first has the most static knowledge, as an eager op has."""
    floats = {name: x for name, x in feeds.items() if x.dtype in DIFFERENTIABLE}
    ways = [
        ("shapes known, indices constant", floats, lambda x: x.shape),
        ("ranks known, indices constant", floats, lambda x: [None] * x.ndim),
        ("ranks unknown, all fed", feeds, lambda _: None),
    ]
    if len(floats) < len(feeds):
        ways.append(("shapes known, all fed", feeds, lambda x: x.shape))
        ways.append(("ranks unknown, indices constant", floats, lambda _: None))
    return [
        with_seeds(
            op_graphs.variant(label, node, feeds, {name: shape_of(x) for name, x in fed.items()}),
            seeds,
            shape_of,
        )
        for label, fed, shape_of in ways
    ]


def eager_arguments(op_def, groups, attrs):
    implied = {
        name
        for arg in op_def.input_arg
        for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
    }
    arguments = {RENAMED.get(name, name): attrs[name] for name in attrs.keys() - implied}
    # Python renames some inputs too, but they come first.
    names = inspect.signature(getattr(tf.raw_ops, op_def.name)).parameters
    for name, arg, group in zip(names, op_def.input_arg, groups, strict=False):
        arguments[name] = group if arg.number_attr or arg.type_list_attr else group[0]
    return arguments


def op_answer(case):
    """Runs eagerly, which is many times quicker than building a graph."""
    op_def = op_def_registry.get(case.name)
    arrays, attrs = op_graphs.settle_inputs(op_def, case)
    groups = [[tf.constant(x) for x in group] for group in arrays]
    feeds = {f"in{i}": x for i, x in enumerate(x for group in arrays for x in group)}
    inputs = zip(feeds, tf.nest.flatten(groups), strict=True)
    xs = {name: x for name, x in inputs if is_differentiable(x)}
    with tf.GradientTape(persistent=True) as outer:
        outer.watch(list(xs.values()))
        with tf.GradientTape() as inner:
            inner.watch(list(xs.values()))
            arguments = eager_arguments(op_def, groups, attrs)
            if case.reference:
                outputs = case.reference(tf, *(arguments[arg.name] for arg in op_def.input_arg))
            else:
                outputs = getattr(tf.raw_ops, case.name)(**arguments)
        outputs = enumerate(tf.nest.flatten(outputs))
        ys = {f"op:{i}": y for i, y in outputs if is_differentiable(y)}
        if not ys or not xs:
            return "nothing is differentiable"
        y_values = [np.asarray(y.numpy()) for y in ys.values()]
        levels, seeds = draw_seeds(case.orders, y_values, [feeds[name] for name in xs])

        def evaluate(parts):
            return [[np.asarray(x.numpy()) for x in each] for each in parts]

        with contextlib.suppress(*REFUSALS):
            weights = [tf.constant(seeds[name]) for name in levels[0].seeds]
            outer.watch(weights)
            first = inner.gradient(list(ys.values()), list(xs.values()), weights)
            record(levels[0], first, evaluate)
            for level in levels[1:2]:
                targets, factors = present(first, [tf.constant(seeds[x]) for x in level.seeds])
                with outer.stop_recording():
                    second = outer.gradient(targets, [*xs.values(), *weights], factors)
                record(level, second, evaluate)
    if not any(y.size for y in y_values):  # Several of its kernels then leave memory unwritten.
        for level in (level for level in levels if level.expected):
            level.expected = [x if x is None else np.zeros_like(x) for x in level.expected]
    node = op_graphs.op_node(op_def, feeds, attrs)
    dtypes = {x.dtype for x in (*y_values, *map(feeds.get, xs))}
    variants = op_variants(node, feeds, seeds)
    return GradientAnswer(variants, [], feeds | seeds, [*ys], [*xs], levels, {case.name}, dtypes)


class ShapedRecorder(Recorder):
    def feed(self, value, shape=None):
        return super().feed(value, np.shape(value) if shape is None else shape)


def graph_variants(graph_def, fed, seeds):
    known = Variant("shapes known", graph_def.SerializeToString())
    for node in graph_def.node:
        if f"{node.name}:0" in fed:
            for dim in node.attr["shape"].shape.dim:
                dim.size = -1
    unknown = Variant("ranks known", graph_def.SerializeToString())
    return [with_seeds(known, seeds, np.shape), with_seeds(unknown, seeds, lambda _: None)]


def ops_between(ys, xs):
    """The ops that depend on `xs` and lead to `ys`, with those in the functions that they call."""
    reached, frontier = set(), [op for x in xs for op in x.consumers()]
    while frontier:
        if (op := frontier.pop()) not in reached:
            reached.add(op)
            frontier += [later for output in op.outputs for later in output.consumers()]
    between, frontier = set(), [y.op for y in ys]
    while frontier:
        if (op := frontier.pop()) in reached and op not in between:
            between.add(op)
            frontier += [x.op for x in op.inputs]
    functions = ys[0].graph.as_graph_def().library.function
    return {op.type for op in between} | {node.op for each in functions for node in each.node_def}


def zeros_like(tensor):
    return np.zeros(tensor.shape, tensor.dtype.as_numpy_dtype)


def graph_answer(case):
    (v1.disable_control_flow_v2 if case.v1 else v1.enable_control_flow_v2)()
    (v1.disable_resource_variables if case.v1 else v1.enable_resource_variables)()
    v.draws_for_case.clear()
    recorder = ShapedRecorder()
    with tf.Graph().as_default() as graph:
        ys, xs = map(tf.nest.flatten, case.build(tf, recorder))
        sources = [x if isinstance(x, tf.Tensor) else x.op.outputs[0] for x in xs]
        graph_def, ops = graph.as_graph_def(), ops_between(ys, sources)
        feeds = recorder.standing_feeds

        def evaluate(fetches):
            with v1.Session(config=v1.ConfigProto.FromString(CONFIG)) as session:
                for run in recorder.runs:
                    session.run([*run.fetches, *run.targets], run.feeds)
                return tf.nest.map_structure(np.asarray, session.run(fetches, feeds))

        # Seeds need only shapes, so TensorFlow need not be able to run a numeric case.
        if case.numeric and all(each.shape.is_fully_defined() for each in ys + xs):
            y_values, x_values = tf.nest.map_structure(zeros_like, [ys, xs])
        else:
            y_values, x_values = evaluate([ys, xs])
        levels, seeds = draw_seeds(case.orders, y_values, x_values)
        targets, by = ys, sources
        for order, level in enumerate([] if case.numeric else levels):
            weights = [tf.constant(seeds[name]) for name in level.seeds]
            # TensorFlow must know the first order, but may decline the next.
            with contextlib.suppress(*REFUSALS if order else ()):
                live, factors = present(targets, weights)
                targets = tf.gradients(live, by, factors)
                record(level, targets, evaluate)
            if level.expected is None:
                break
            by = [*by, *weights]
    names = [[tensor.name for tensor in tensors] for tensors in (ys, sources)]
    dtypes = {x.dtype for x in (*y_values, *x_values)}
    variants = graph_variants(graph_def, feeds, seeds)
    return GradientAnswer(variants, recorder.runs, feeds | seeds, *names, levels, ops, dtypes)


def answer_case(case):
    try:
        answer = graph_answer(case) if case.build else op_answer(case)
    except REFUSALS as error:
        answer = f"{type(error).__name__}: {str(error)[-600:]}"
    answers.store(key_of(case), answer)


def main(*ops):
    assert tf.__version__ == "2.19.1", f"the oracle must be TensorFlow 2.19.1: {tf.__version__}"
    registry = {op: _gradient_registry.lookup(op) is not None for op in _gradient_registry.list()}
    answers.store(content_hash("gradient registry"), registry)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    wanted = set(sys.stdin.read().split())
    known = {key_of(case): case for case in gradient_cases(frozenset(ops))}
    assert wanted <= set(known), "some cases differ from one import to the next: seed their data"
    cases = [case for key, case in known.items() if key in wanted]
    for case, result in zip(cases, isolated(answer_case, cases), strict=True):
        if isinstance(result, Crash):
            answers.store(key_of(case), result.cause)


if __name__ == "__main__":
    main(*sys.argv[1:])
