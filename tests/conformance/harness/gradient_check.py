"""Differentiates cases with Tenon, and compares with TensorFlow or with finite differences."""

import contextlib
import functools
import re

import numpy as np

from . import answers, values as v
from .check import TABLE_OPS, tenon
from .client import Graph, Session, StatusError
from .compare import mismatch
from .gradient_cases import densified, load, own_cases, random_like
from .isolation import Crash, isolated

MISSING, STOPS, RULE = range(3)
INTERNAL = 13
# TensorFlow lists every row of this gradient, as a sparse one.
ALWAYS_DENSE = {"RaggedTensorToTensor"}
# Relative to the largest element, since a gradient is a sum in which terms cancel.
TOLERANCES = {
    v.bfloat16: 4e-2, v.float16: 6e-3, v.float32: 5e-5, v.complex64: 5e-5,
    v.float64: 1e-10, v.complex128: 1e-10,
}  # fmt: skip
# For finite differences: the step, and the tolerance.
SINGLE, DOUBLE = (2e-3, 5e-3), (1e-5, 1e-6)


@functools.cache
def kinds():
    """By op that Tenon shares with TensorFlow: MISSING, STOPS or RULE."""

    def ask(_):
        return {op: tenon().TN_OpGradientKind(op.encode()) for op in op_names(tenon().op_list())}

    (result,) = isolated(ask, [None])
    assert isinstance(result, dict), result
    return {op: kind for op, kind in result.items() if not op.startswith(TABLE_OPS)}


def op_names(op_list):
    """Each entry of an OpList is a tag, a length, and a message that starts with a name."""
    at = 0
    while at < len(op_list):
        length = re.compile(rb"[\x80-\xff]*[\x00-\x7f]").match(op_list, at + 1)
        start = length.end()
        yield op_list[start + 2 : start + 2 + op_list[start + 1]].decode()
        at = start + sum((byte & 0x7F) << 7 * i for i, byte in enumerate(length[0]))


def ops_with_rules():
    return frozenset(op for op, kind in kinds().items() if kind == RULE)


def is_compared(case):
    """Whether the case checks values, and not only that Tenon survives."""
    answer = load(case)
    return not isinstance(answer, str) and (case.numeric or answer.levels[0].expected is not None)


def is_own(case):
    return any(case is own for own in own_cases())


def failures(cases):
    """Yields each case that fails, with a message. Only a borrowed case may lack an answer."""
    for case, result in zip(cases, isolated(first_difference, cases), strict=True):
        if result is not None:
            yield case, f"{case}\n    {result.cause if isinstance(result, Crash) else result}"
        elif is_own(case) and not is_compared(case):
            reason = answer if isinstance(answer := load(case), str) else "give it `numeric=True`"
            yield case, f"{case}\n    the oracle has no answer: {reason}"


def first_difference(case):
    if isinstance(answer := load(case), str):
        return None
    for variant in answer.variants:
        try:
            graph = Graph(tenon(), variant.graph_def)
        except StatusError:
            # An eager op accepts more than a graph does. The op's own cases check what is refused.
            if variant is answer.variants[0] and is_own(case):
                raise
            continue
        try:
            with graph:
                trial = Trial(case, answer, variant, graph)
                difference = trial.against_numbers() if case.numeric else trial.against_oracle()
            if case.error:
                difference = "succeeded, want an error"
        except StatusError as error:
            is_excused = error.code == case.error or not (
                is_compared(case) or error.code == INTERNAL
            )
            difference = None if is_excused else f"failed with {error}"
        if difference:
            return f"[{variant.label}] {difference}"
    return None


def inner_product(left, right):
    pairs = zip(left, right, strict=True)
    return sum(np.vdot(a.astype(v.complex128), b.astype(v.complex128)).real for a, b in pairs)


class Trial:
    """One variant of one case."""

    def __init__(self, case, answer, variant, graph):
        self.case, self.answer, self.graph = case, answer, graph
        self.is_first = variant is answer.variants[0]
        self.feeds = {name: x for name, x in answer.feeds.items() if name not in variant.constants}

    @contextlib.contextmanager
    def session(self):
        with Session(self.graph) as session:
            for outcome in answers.play(session, self.answer.setup):
                if isinstance(outcome, StatusError):
                    raise outcome
            yield session

    def evaluate(self, gradients):
        """For each list of parts, a dense array or None."""
        fetches = [name for parts in gradients for name in parts]
        with self.session() as session:
            arrays = iter(session.run(self.feeds, fetches) if fetches else ())
        return [densified(*[next(arrays) for _ in parts]) if parts else None for parts in gradients]

    def against_oracle(self):
        ys, xs, (first, *higher) = self.answer.ys, self.answer.xs, self.answer.levels
        if first.expected is None:
            self.evaluate(self.graph.add_sparse_gradients(ys, xs, first.seeds))
            return None
        if self.is_first and (difference := self.one_by_one()):
            return difference
        live = [i for i, want in enumerate(first.expected) if want is not None]
        if not live:
            return None
        gradients = self.graph.add_gradients(ys, [xs[i] for i in live], first.seeds)
        for i, got in zip(live, self.evaluate([[name] for name in gradients]), strict=True):
            if difference := self.difference(got, first.expected[i], order=1):
                return f"the gradient of {xs[i]}: {difference}"
        if not higher or higher[0].expected is None or self.answer.dtypes & set(v.HALVES):
            return None
        by, seeds = xs + first.seeds, [higher[0].seeds[i] for i in live]
        second = self.evaluate(self.graph.add_sparse_gradients(gradients, by, seeds))
        for name, got, want in zip(by, second, higher[0].expected, strict=True):
            # At this order, whether nothing flows or zeros do is an accident of the rules.
            zeros = np.zeros_like(got if want is None else want)
            got, want = (zeros if each is None else each for each in (got, want))
            if zeros.dtype != object and (difference := self.difference(got, want, order=2)):
                return f"the second gradient of {name}: {difference}"
        return None

    def one_by_one(self):
        """A rule does less when one input alone needs a gradient. It must also keep it sparse."""
        ys, xs, level = self.answer.ys, self.answer.xs, self.answer.levels[0]
        gradients = [self.graph.add_sparse_gradients(ys, [x], level.seeds)[0] for x in xs]
        rows = zip(
            xs, gradients, self.evaluate(gradients), level.expected, level.sparse, strict=True
        )
        for name, parts, got, want, is_sparse in rows:
            if (got is None) != (want is None):
                return f"{name} {'lacks a' if got is None else 'should have no'} gradient"
            if is_sparse and len(parts) == 1 and not self.answer.ops & ALWAYS_DENSE:
                return f"the gradient of {name} should be sparse"
            if got is not None and (difference := self.difference(got, want, order=1)):
                return f"the gradient of {name} alone: {difference}"
        return None

    def difference(self, got, want, order):
        tolerance = max(self.case.rtol or 0, *map(TOLERANCES.get, self.answer.dtypes))
        with np.errstate(all="ignore"):
            is_finite = np.isfinite(want)
            # Beyond the first order, infinities and NaNs depend on how a formula is arranged.
            if order > 1 and got.shape == want.shape:
                got = np.where(is_finite, got, want)
            scale = np.abs(want[is_finite].astype(v.complex128)).max(initial=1)
        return mismatch(got, want, tolerance, max(self.case.atol or 0, tolerance * scale))

    def against_numbers(self):
        ys, xs = self.answer.ys, self.answer.xs
        for order, level in enumerate(self.answer.levels, 1):
            live = [i for i, y in enumerate(ys) if y]
            ys, seeds = [ys[i] for i in live], [level.seeds[i] for i in live]
            gradients = self.graph.add_sparse_gradients(ys, xs, seeds)
            with self.session() as session:
                for x, got in zip(xs, self.evaluate(gradients), strict=True):
                    if difference := self.slope_difference(session, ys, seeds, x, got):
                        return f"order {order}, by {x}: {difference}"
            ys = [
                parts and self.graph.add_gradients(ys, [x], seeds)[0]
                for x, parts in zip(xs, gradients, strict=True)
            ]
            xs = xs + level.seeds
        return None

    def slope_difference(self, session, ys, seeds, x, gradient):
        """Compares the slope of the weighted sum of `ys` along a random direction of `x`."""
        is_single = self.answer.dtypes & {v.float32, v.complex64}
        step, tolerance = SINGLE if is_single else DOUBLE
        start, weights = self.feeds[x], [self.feeds[name] for name in seeds]
        direction = random_like(start, 0)

        def total(distance):
            moved = np.asarray(start + distance * direction, start.dtype)
            return inner_product(weights, session.run(self.feeds | {x: moved}, ys))

        want = (total(step) - total(-step)) / (2 * step)
        if gradient is not None and gradient.shape != start.shape:
            return f"the shape is {gradient.shape}, want {start.shape}"
        got = 0 if gradient is None else inner_product([gradient], [direction])
        size = 1 if gradient is None else max(1, np.linalg.norm(gradient.ravel()))
        is_close = abs(got - want) <= (self.case.rtol or tolerance) * size
        return None if is_close else f"the slope is {got:.9g}, want {want:.9g}"
