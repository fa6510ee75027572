"""Declaring cases, and finding them again."""

import dataclasses
import functools
import hashlib
import runpy
import sys
import types
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import values

CASES_FOLDER = Path(__file__).resolve().parents[1] / "cases"
GRADIENTS_FOLDER = CASES_FOLDER.with_name("gradients")
# Change it when the oracle or what it records changes, to retire the cached answers.
ORACLE_VERSION = "tensorflow 2.19.1, format 1"

declared = []


@dataclasses.dataclass
class Case:
    name: str  # The op, or the graph function.
    where: str
    # What the oracle is asked.
    inputs: tuple = ()
    attrs: dict = dataclasses.field(default_factory=dict)
    reference: Callable | None = None
    error: int | None = None
    build: Callable | None = None
    v1: bool = False
    repeat: int = 3
    # How answers are compared.
    rtol: float | None = None
    atol: float | None = None
    post: Callable | None = None
    static: bool = True
    steps: dict | None = None
    # For gradients: up to which order to compare, and whether with finite differences.
    orders: int = 2
    numeric: bool = False

    @functools.cached_property
    def key(self):
        question = (self.name, self.inputs, self.attrs, self.reference, self.error, self.build)
        return content_hash(question, self.v1, self.repeat)

    def __str__(self):
        attrs = [f"{name}={brief(value)}" for name, value in self.attrs.items()]
        return f"{self.where}: {self.name}({', '.join([*map(brief, self.inputs), *attrs])})"


def case(op, /, *inputs, **keywords):
    """Declares a case of one op. Keywords are its attributes, or the README's options."""
    names = ("rtol", "atol", "post", "static", "reference", "error", "orders", "numeric")
    options = {name: frozen(keywords.pop(name)) for name in names if name in keywords}
    declare(Case(op, declaring_line(), snapshot(inputs), snapshot(keywords), **options))


def graph(build=None, /, *, name=None, **options):
    """Declares a case whose graph and runs `build(tf, run)` makes."""
    if build is None:
        return functools.partial(graph, name=name, **options)
    options = {option: frozen(value) for option, value in options.items()}
    declare(Case(name or build.__name__, declaring_line(), build=frozen(build), **options))
    return build


def differentiated(build=None, /, **options):
    """Declares a gradient case, for which `build(tf, run)` returns ys and xs."""
    return graph(build, **options)


def declare(new_case):
    declared.append(new_case)
    values.draws_for_case.clear()


@functools.cache
def load_family(family, folder=CASES_FOLDER):
    """The cases in `folder`/`family`.py."""
    declared.clear()
    values.draws_for_case.clear()
    with np.errstate(all="ignore"):
        runpy.run_path(str(folder / f"{family}.py"), run_name=f"{folder.name}.{family}")
    return list(declared)


def families(folder=CASES_FOLDER):
    return sorted(path.stem for path in folder.glob("[!_]*.py"))


def declaring_line():
    """The top-level line of the file of cases, also if that called a helper."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def snapshot(value):
    """A copy that later changes to lists and arrays do not reach."""
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def frozen(function, copies=None):
    """A function that keeps seeing the present values of the variables that it uses."""
    if not is_written_in_cases(function):
        return function
    copies = {} if copies is None else copies
    if function in copies:
        return copies[function]
    scope = {name: function.__globals__[name] for name in ("__builtins__", "__name__")}
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    copies[function] = copy
    scope.update({name: frozen(value, copies) for name, value in used_globals(function).items()})
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = frozen(original.cell_contents, copies)
    return copy


def is_written_in_cases(value):
    return isinstance(value, types.FunctionType) and (
        Path(value.__code__.co_filename).parent
        in (CASES_FOLDER, GRADIENTS_FOLDER, CASES_FOLDER.parent)
    )


def used_globals(function):
    def names(code):
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from names(constant)

    scope = function.__globals__
    return {name: scope[name] for name in names(function.__code__) if name in scope}


def content_hash(*question):
    digest, seen = hashlib.sha256(ORACLE_VERSION.encode()), []

    def add(value):
        digest.update(type(value).__name__.encode())
        if isinstance(value, np.ndarray):
            add((str(value.dtype), value.shape))
            digest.update(
                repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
            )
        elif isinstance(value, list | tuple):
            digest.update(b"%d" % len(value))
            for item in value:
                add(item)
        elif isinstance(value, dict):
            add(list(value.items()))
        elif isinstance(value, set | frozenset):
            add(sorted(map(repr, value)))
        elif isinstance(value, functools.partial):
            add((value.func, value.args, value.keywords))
        elif isinstance(value, types.CodeType):
            add((value.co_code, value.co_consts, value.co_names, value.co_varnames))
        elif is_written_in_cases(value):
            if value not in seen:
                seen.append(value)
                cells = [cell.cell_contents for cell in value.__closure__ or ()]
                add((value.__code__, value.__defaults__, value.__kwdefaults__, cells))
                add(used_globals(value))
        elif isinstance(value, np.random.Generator):
            add(value.bit_generator.state)
        else:
            digest.update(str(getattr(value, "__name__", None) or repr(value)).encode() + b";")

    add(question)
    return digest.hexdigest()[:32]


def brief(value):
    if isinstance(value, np.ndarray):
        dtype = "string" if value.dtype == object else value.dtype
        if 0 < value.size <= 6:
            return f"{dtype}({str(value.tolist())[:60]})"
        return f"{dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(brief, value[:8]))}{', ...' if len(value) > 8 else ''}]"
    return str(value) if isinstance(value, np.dtype) else repr(value)[:60]
