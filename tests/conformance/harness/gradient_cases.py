"""The gradient cases: those in gradients/, and those borrowed from cases/."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from . import answers, values as v
from .cases import GRADIENTS_FOLDER, content_hash, families, load_family
from .gradient_exceptions import comparable_orders

MOST_BORROWED_ELEMENTS = 4000
DIFFERENTIABLE = [*v.FLOATS, *v.HALVES, *v.COMPLEXES]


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
    if not all(np.isfinite(x).all() for x in floats):
        return None
    orders = comparable_orders(case, arrays)
    return dataclasses.replace(case, orders=orders) if orders else None


@functools.cache
def own_cases():
    folder = GRADIENTS_FOLDER
    return [case for family in families(folder) for case in load_family(family, folder)]


def gradient_cases(ops):
    """Those in gradients/, and the suitable cases of `ops` in cases/."""
    of_values = (case for family in families() for case in load_family(family) if case.name in ops)
    return [*own_cases(), *filter(None, map(borrowed, of_values))]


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
