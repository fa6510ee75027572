"""The gradient cases: those in gradients/, and some borrowed from cases/."""

import collections
import dataclasses
import functools
from pathlib import Path

import numpy as np

from . import answers, values as v
from .cases import GRADIENTS_FOLDER, content_hash, families, load_family

BORROWED_PER_OP = 12
MOST_BORROWED_ELEMENTS = 4000
DIFFERENTIABLE = [*v.FLOATS, *v.HALVES, *v.COMPLEXES]
# By op, the order from which TensorFlow's gradient is not the derivative. gradients/ compares these
# with finite differences.
WRONG_FOR_COMPLEX = {}
WRONG_FOR_ALL = {}


@dataclasses.dataclass
class Level:
    """One order of gradients. Its ys are the gradients of the order before, or the outputs."""

    seeds: list  # A placeholder for each y. The next order also differentiates by them.
    expected: list | None = None  # An array or None for each x, if TensorFlow knows.
    sparse: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class GradientAnswer:
    variants: list
    setup: list  # Runs that come first.
    feeds: dict
    ys: list
    xs: list
    levels: list
    ops: set
    dtypes: set  # Of the xs and ys.


def arrays_in(value):
    if isinstance(value, list | tuple):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def borrowed(case):
    """A case of an op's values as one of its gradients, or None if it does not suit."""
    if case.build or case.error or case.post or case.reference:
        return None
    arrays = arrays_in(case.inputs)
    floats = [x for x in arrays if x.dtype in DIFFERENTIABLE]
    if not floats or sum(x.size for x in arrays) > MOST_BORROWED_ELEMENTS:
        return None
    wrong = WRONG_FOR_ALL
    if any(x.dtype in v.COMPLEXES for x in floats):
        wrong = wrong | WRONG_FOR_COMPLEX
    orders = wrong.get(case.name, case.orders + 1) - 1
    return dataclasses.replace(case, orders=orders) if orders else None


def own_cases():
    folder = GRADIENTS_FOLDER
    return [case for family in families(folder) for case in load_family(family, folder)]


@functools.cache
def gradient_cases(ops, everything=False):
    """Those in gradients/, and for each of `ops` a fixed sample of its cases in cases/."""
    by_op = collections.defaultdict(list)
    for case in (case for family in families() for case in load_family(family)):
        if case.name in ops and (suitable := borrowed(case)):
            by_op[case.name].append(suitable)
    limit = None if everything else BORROWED_PER_OP
    samples = (sorted(cases, key=lambda case: case.key)[:limit] for cases in by_op.values())
    return [case for cases in (own_cases(), *samples) for case in cases]


@functools.cache
def oracle_version():
    return content_hash(Path(__file__).with_name("gradient_oracle.py").read_text())


def key_of(case):
    return content_hash("gradient", oracle_version(), case.key, case.orders, case.numeric)


def load(case):
    """A GradientAnswer, or the text of why there is none."""
    return answers.load(key_of(case))


def ask_oracle(ops, cases):
    """Fills the cache with whatever it lacks, in one process."""
    if missing := [key for key in map(key_of, cases) if not answers.path_of(key).exists()]:
        answers.run_with_tensorflow("gradient_oracle", *ops, stdin=" ".join(missing))


def tensorflows_registry():
    """By op, whether TensorFlow has a gradient for it (True) or declares that there is none."""
    key = content_hash("gradient registry")
    if not answers.path_of(key).exists():
        answers.run_with_tensorflow("gradient_oracle")
    return answers.load(key)


def random_like(array, number):
    """Seeds and directions: of both signs, and never near zero."""
    rng = np.random.default_rng(number)

    def draw():
        return rng.uniform(0.5, 1.5, array.shape) * rng.choice([-1, 1], array.shape)

    values = draw() + 1j * draw() if array.dtype in v.COMPLEXES else draw()
    return np.asarray(values).astype(array.dtype)


def densified(values, indices=None, dense_shape=None):
    if indices is None:
        return values
    dense = np.zeros(dense_shape, values.dtype)
    np.add.at(dense, indices, values)
    return dense
