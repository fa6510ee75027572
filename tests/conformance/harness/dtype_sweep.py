"""Derives a case for each op, type attribute and dtype that TensorFlow runs and no case covers.

usage: python -m harness.dtype_sweep KEY     (stores the list of them in the cache under KEY)
"""

import collections
import dataclasses
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from . import answers, oracle
from .answers import Answer, Run
from .cases import content_hash, families, load_family
from .client import DTYPES
from .isolation import Crash, isolated
from .retyping import converted, cpu_kernels, dtypes_of, producer, reachable, retype

SOURCES_TRIED = 4
# TensorFlow reads this threshold as the real part of T, whatever its dtype is.
UNCHECKED_BY_TENSORFLOW = {("SparseAdd", "Treal")}


def survey():
    """Returns the covered (op, attribute, dtype)s, and by op the nodes to derive cases from."""
    covered, sources = set(), collections.defaultdict(list)
    for case in (case for family in families() for case in load_family(family)):
        answer = answers.load(case.key)
        if isinstance(answer, str) or answer.is_rejected:
            continue
        graph_def = tf.compat.v1.GraphDef.FromString(answer.variants[0].graph_def)
        runs = [run for run in answer.runs if isinstance(run.outcome, list)]
        arrays = [x for run in runs for x in (*run.outcome, *run.feeds.values())]
        arrays = [x for x in arrays if isinstance(x, np.ndarray)]
        if not any(x.size for x in arrays):
            continue
        # The best source is free of special options and empty tensors, and of moderate size.
        special = bool(case.post or case.rtol or case.atol), not all(x.size for x in arrays)
        oddness_of_size = abs(np.log(sum(x.size for x in arrays) / len(runs) / 60))
        rank = bool(case.build), bool(graph_def.library.function), *special, oddness_of_size
        nodes = [node for node in graph_def.node if op_def_registry.get(node.op)]
        for node in nodes:
            covered |= coverage(node)
            if not case.reference and len(nodes) == len(graph_def.node):
                sources[node.op].append((rank, case, node.name, dtypes_of(node)))
    return covered, {op: sorted(each, key=lambda x: x[0]) for op, each in sources.items()}


def coverage(node):
    return {(node.op, attr, dtype) for attr, dtype in dtypes_of(node).items()}


def fewest_changes(op, present, attr, dtype):
    """Some kernels take `dtype` only if other attributes change too."""
    options = [
        {name: min(each) for name, each in kernel.items() if each and present[name] not in each}
        | {attr: dtype}
        for kernel in cpu_kernels(op)
        if dtype in kernel[attr]
    ]
    return min(options, key=len)


def derive(case, name, changes):
    """The part of `case` that the changes reach, without outcomes; None if `name` cannot run."""
    source, variants = answers.load(case.key), []
    for variant in reversed(source.variants):  # Ends with the first, where all inputs are fed.
        graph_def = tf.compat.v1.GraphDef.FromString(variant.graph_def)
        changed, broken = retype(graph_def, name, changes)
        variants.insert(0, dataclasses.replace(variant, graph_def=graph_def.SerializeToString()))
    nodes = {node.name: node for node in graph_def.node}

    def needed_by(tensors):
        return reachable(list(map(producer, tensors)), lambda x: map(producer, nodes[x].input))

    related = needed_by(changed)  # With the variables that they use, and so their initialisers.

    def is_kept(tensor):
        needed = needed_by([tensor])
        return needed & related and not needed & broken

    runs = [
        Run(run.feeds, list(filter(is_kept, run.fetches)), list(filter(is_kept, run.targets)))
        for run in source.runs[: len(source.runs) // case.repeat]
        if isinstance(run.outcome, list)
    ]
    runs = [run for run in runs if run.fetches or run.targets]
    needed = needed_by([tensor for run in runs for tensor in run.fetches + run.targets])
    if name not in needed:
        return None
    for run in runs:
        run.feeds = {tensor: x for tensor, x in run.feeds.items() if producer(tensor) in needed}
        for tensor in [x for x in run.feeds if producer(x) in changed]:
            dtype = next(iter(dtypes_of(nodes[producer(tensor)]).values()))
            run.feeds[tensor] = converted(run.feeds[tensor], DTYPES[dtype])
    kept = [node for node in graph_def.node if node.name in needed]
    for node in kept:
        node.attr.pop("_class", None)  # It may name a node that is left out.
    pruned = tf.compat.v1.GraphDef(
        node=kept, library=graph_def.library, versions=graph_def.versions
    )
    variants[0].graph_def = pruned.SerializeToString()
    return Answer(variants, runs, {node.op for node in kept}), kept


def fill(gap, sources, covered):
    """Stores a case for `gap`. Returns its source's key, its own, and the gap in words."""
    op, attr, dtype = gap
    for _, case, name, present in sources[op][:SOURCES_TRIED] if gap not in covered else ():
        changes = fewest_changes(op, present, attr, dtype)
        if not (derived := derive(case, name, changes)):
            continue
        answer, nodes = derived
        for run, outcome in zip(answer.runs, oracle.observe_runs(answer), strict=True):
            run.outcome = outcome
        if answer.errors:
            continue
        fetches = [tensor for run in answer.runs for tensor in run.fetches]
        for variant in answer.variants:
            variant.shapes = oracle.observe_shapes(variant, fetches, answer.runs)
        covered.update(*map(coverage, nodes))
        key = content_hash(case.key, name, changes)
        answers.store(key, answer)
        return case.key, key, op, attr, DTYPES[dtype]
    return None


def main(key):
    covered, sources = survey()
    kernels = ((op, kernel) for op in sources for kernel in cpu_kernels(op))
    wanted = {(op, attr, x) for op, kernel in kernels for attr in kernel for x in kernel[attr]}
    gaps = sorted(gap for gap in wanted - covered if gap[:2] not in UNCHECKED_BY_TENSORFLOW)
    results = list(isolated(lambda gap: fill(gap, sources, covered), gaps))
    faults = [each.cause for each in results if isinstance(each, Crash) and not each.signal]
    assert not faults, faults[0]
    answers.store(key, [each for each in results if isinstance(each, tuple)])


if __name__ == "__main__":
    main(*sys.argv[1:])
