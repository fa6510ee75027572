"""Runs cases on Tenon and compares with the oracle's answers."""

import functools
import os

from . import answers
from .client import Graph, Library, Session, StatusError, tenon_path
from .compare import mismatch
from .isolation import Crash, isolated

# TensorFlow has no growing tables. The Python binding's tests cover their ops.
TABLE_OPS = ("Kv", "InitializeKv", "EVGet", "BloomFilterAdmit")


@functools.cache
def tenon():
    return Library(tenon_path())


def failures(cases):
    """Yields each case that fails, with a message."""
    for case, result in zip(cases, isolated(first_difference, cases), strict=True):
        if result is not None:
            yield case, f"{case}\n    {result.cause if isinstance(result, Crash) else result}"


def first_difference(case):
    answer = answers.load(case.key)
    if isinstance(answer, str):
        return f"the oracle has no answer: {answer}"
    for variant in answer.variants:
        if difference := variant_difference(case, answer, variant):
            return f"[{variant.label}] {difference}"
    return None


def variant_difference(case, answer, variant):
    # TensorFlow validates in its shape functions and again in its kernels, and the two can
    # disagree. Tenon validates once, so it may side with either.
    refusals = [each.shapes for each in answer.variants if isinstance(each.shapes, StatusError)]
    codes = {error.code for error in refusals}
    try:
        with Graph(tenon(), variant.graph_def) as graph:
            if difference := static_difference(case, answer, variant, graph):
                return difference
            modes = (False, True) if variant is answer.variants[0] else (True,)
            for optimize in modes if variant.is_run else ():
                if difference := runs_difference(case, answer, variant, graph, optimize, codes):
                    return difference if optimize else f"[unoptimised] {difference}"
    except StatusError as error:
        if answer.is_rejected:
            return outcome_difference(case, answer, error, answer.errors[0], codes)
        return None if error.code in codes else f"building the graph failed with {error}"
    return None


def static_difference(case, answer, variant, graph):
    if not case.static or isinstance(variant.shapes, StatusError):
        return None
    for name, want in variant.shapes.items():
        got = graph.static_shape(name)
        if got != want and not answer.is_rejected:
            return f"the static shape of {name} is {got}, want {want}"
    return None


def runs_difference(case, answer, variant, graph, optimize, codes):
    os.environ["TENON_OPTIMIZE"] = "1" if optimize else "0"
    with Session(graph) as session:
        outcomes = answers.play(session, answer.runs, variant.constants)
        for number, (got, run) in enumerate(zip(outcomes, answer.runs, strict=True)):
            if difference := outcome_difference(case, answer, got, run.outcome, codes):
                return f"run {number}: {difference}"
        if optimize and case.steps:
            last = answer.runs[-1]
            steps = session.steps(last.feeds, last.fetches, last.targets)
            if any(steps.count(op) != count for op, count in case.steps.items()):
                return f"the last run's steps are {steps}, want {case.steps}"
    return None


def outcome_difference(case, answer, got, want, other_codes):
    if answer.has_no_kernel:
        return None
    if isinstance(got, StatusError):
        if got.code in other_codes or (isinstance(want, StatusError) and got.code == want.code):
            return None
        return f"failed with {got}\n    want {want if isinstance(want, StatusError) else 'success'}"
    if isinstance(want, StatusError):
        return f"succeeded, want {want}"
    if case.post and want:
        got, want = (as_list(case.post(*outputs)) for outputs in (got, want))
    for index, (got_array, want_array) in enumerate(zip(got, want, strict=True)):
        if difference := mismatch(got_array, want_array, case.rtol, case.atol):
            return f"output {index}: {difference}"
    return None


def as_list(outputs):
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]
