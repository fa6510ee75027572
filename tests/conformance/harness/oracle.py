"""Asks real TensorFlow, and caches its answers. Never imported beside Tenon.

usage: python -m harness.oracle FAMILY...     (reads the cases' keys from standard input)
"""

import functools
import signal
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from . import answers, op_graphs, values as v
from .answers import Answer, Run, TempPath, Variant
from .cases import load_family
from .check import as_list
from .client import DTYPES, Graph, Library, Session, StatusError
from .isolation import Crash, isolated

v1 = tf.compat.v1
# The kernels' own answers: no graph rewriting.
CONFIG = v1.ConfigProto(
    intra_op_parallelism_threads=1,
    inter_op_parallelism_threads=1,
    graph_options={
        "optimizer_options": {"opt_level": v1.OptimizerOptions.L0},
        "rewrite_options": {"disable_meta_optimizer": True},
    },
).SerializeToString()


@functools.cache
def libtensorflow():
    return Library(Path(tf.__file__).parent / "libtensorflow_cc.so.2")


class Recorder:
    """The `run` that a graph case is given."""

    def __init__(self):
        self.runs, self.standing_feeds = [], {}

    def __call__(self, fetches, feeds=None):
        items = tf.nest.flatten(fetches, expand_composites=False)
        items = [tf.convert_to_tensor(x) if isinstance(x, tf.Variable) else x for x in items]
        items = tf.nest.flatten(items, expand_composites=True)
        tensors = [x for x in items if isinstance(x, tf.Tensor)]
        fetched = [x for x in tensors if x.dtype.base_dtype.as_datatype_enum in DTYPES]
        targets = [x.name for x in items if isinstance(x, tf.Operation)]
        targets += [x.op.name for x in tensors if not any(x is each for each in fetched)]
        arrays = {
            tensor.name: v.array(value, DTYPES[tensor.dtype.base_dtype.as_datatype_enum])
            for tensor, value in (feeds or {}).items()
        }
        self.runs.append(Run(self.standing_feeds | arrays, [x.name for x in fetched], targets))

    def feed(self, value, shape=None):
        array = op_graphs.natural_array(value)
        return self._standing(tf.as_dtype(op_graphs.dtype_number(array.dtype)), shape, array)

    def path(self, name, contents=None):
        contents = contents.encode() if isinstance(contents, str) else contents
        return self._standing(tf.string, (), TempPath(name, contents))

    def _standing(self, dtype, shape, value):
        placeholder = v1.placeholder(dtype, shape)
        self.standing_feeds[placeholder.name] = value
        return placeholder


def graph_question(case):
    """Returns an Answer without outcomes, and the names of the fetched tensors."""
    (v1.disable_control_flow_v2 if case.v1 else v1.enable_control_flow_v2)()
    (v1.disable_resource_variables if case.v1 else v1.enable_resource_variables)()
    v.draws_for_case.clear()
    recorder = Recorder()
    with tf.Graph().as_default() as graph:
        if (result := case.build(tf, recorder)) is not None:
            recorder(result)
    assert recorder.runs, "the case makes no run"
    graph_def = graph.as_graph_def()
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    runs = [Run(r.feeds, r.fetches, r.targets) for r in recorder.runs * case.repeat]
    variant = Variant("graph", graph_def.SerializeToString())
    ops = {node.op for body in bodies for node in body}
    return Answer([variant], runs, ops), [name for run in recorder.runs for name in run.fetches]


def observe_runs(answer):
    try:
        graph = Graph(libtensorflow(), answer.variants[0].graph_def)
        with graph, Session(graph, CONFIG) as session:
            return list(answers.play(session, answer.runs))
    except StatusError as error:
        return [error] * len(answer.runs)


def observe_shapes(variant, names, runs):
    try:
        with Graph(libtensorflow(), variant.graph_def) as graph:
            shapes = {name: graph.static_shape(name) for name in names}
    except StatusError as error:
        return error
    for run in runs:  # Leave out what TensorFlow's own kernel contradicts.
        outputs = run.outcome if isinstance(run.outcome, list) else []
        for name, array in zip(run.fetches, outputs, strict=False):
            dims = shapes.get(name)
            if dims is not None and not (
                len(dims) == array.ndim
                and all(dim in (-1, size) for dim, size in zip(dims, array.shape, strict=True))
            ):
                del shapes[name]
    return shapes


def reference_outputs(case, arguments):
    outputs = as_list(case.reference(tf, *arguments))
    arrays = [x.numpy() if isinstance(x, tf.Tensor) else x for x in outputs]
    return [op_graphs.natural_array(np.array(x, object) if type(x) is bytes else x) for x in arrays]


def answer_case(case):
    answer, names, *arguments = graph_question(case) if case.build else op_graphs.question(case)
    if case.error:
        outcomes = [StatusError(case.error, "as the case says")] * len(answer.runs)
    elif case.reference:
        outcomes = [reference_outputs(case, *arguments)] * len(answer.runs)
    else:
        outcomes = observe_runs(answer)
    for run, outcome in zip(answer.runs, outcomes, strict=True):
        run.outcome = outcome
    for variant in answer.variants:
        # With `error`, TensorFlow's shape function may be what crashes.
        variant.shapes = outcomes[0] if case.error else observe_shapes(variant, names, answer.runs)
        if case.reference and isinstance(variant.shapes, StatusError):
            variant.shapes = {}
    answers.store(case.key, answer)


def main(*families):
    assert tf.__version__ == "2.19.1", f"the oracle must be TensorFlow 2.19.1: {tf.__version__}"
    wanted = set(sys.stdin.read().split())
    known = {case.key: case for family in families for case in load_family(family)}
    assert wanted <= set(known), "some cases differ from one import to the next: seed their data"
    cases = [case for key, case in known.items() if key in wanted]
    for case, result in zip(cases, isolated(answer_case, cases), strict=True):
        if isinstance(result, Crash):
            advice = "; give the case `error=` or `reference=`" if result.signal else ""
            assert result.signal != signal.SIGKILL, f"{case}: killed, perhaps for lack of memory"
            answers.store(case.key, result.cause + advice)


if __name__ == "__main__":
    main(*sys.argv[1:])
