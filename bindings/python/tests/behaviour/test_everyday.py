"""The expressions in everyday/*.txt give what TensorFlow gave: see everyday_cases.py."""

import json
import re

import everyday_cases as everyday
import pytest
from both import IS_TENON, tf

EXPECTED = json.loads((everyday.FOLDER / "expected.json").read_text())
SIGNATURES = json.loads((everyday.FOLDER / "signatures.json").read_text())

each_file = pytest.mark.parametrize(
    "path", sorted(everyday.FOLDER.glob("*.txt")), ids=lambda path: path.stem
)


def sample(path, step):
    """TensorFlow is slow, and wrote the expectations, so some cases show that they are its own."""
    return everyday.cases(path)[:: 1 if IS_TENON else step]


def check_all(cases, find_faults):
    faults = []
    for case in cases:
        try:
            found = find_faults(case, EXPECTED[case])
        except Exception as error:
            found = repr(error)
        if found:
            faults.append(f"{case}\n    {str(found)[:400]}")
    assert not faults, "\n".join(faults)


@each_file
def test_values_dtypes_and_errors(path):
    def faults(case, expected):
        return everyday.differences(everyday.run_eagerly(case), expected["eager"])

    check_all(everyday.cases(path), faults)


@each_file
def test_gradients(path):
    def faults(case, expected):
        wanted = expected.get("gradients")
        return wanted and everyday.differences(everyday.gradients(case), wanted)

    check_all(sample(path, 10), faults)


@each_file
@pytest.mark.parametrize("knows", ["sizes", "ranks", "nothing"])
def test_in_functions(path, knows):
    def faults(case, expected):
        if knows not in expected:
            return []
        shapes, results = everyday.traced(case, knows)
        vaguer = [
            (ours, theirs)
            for ours, theirs in zip(shapes, expected[knows])
            if knows != "nothing" and not tf.TensorShape(ours).is_subtype_of(tf.TensorShape(theirs))
        ]
        wanted = expected.get(f"{knows} results", expected["eager"])
        return everyday.differences(results, wanted) + vaguer

    check_all(sample(path, 40), faults)


def test_signatures():
    assert {path: everyday.signature(everyday.resolve(path)) for path in SIGNATURES} == SIGNATURES


def our_functions():
    """Every public function and class that is written in `_ops` or for scopes, by its paths."""
    prefixes = ["tf", "v1", *(f"tf.{name}" for name in everyday.NAMESPACES)]
    prefixes += [f"v1.{name}" for name in everyday.V1_NAMESPACES]
    sources = r"tenon\.(_ops|_train\.(initializers|variable_s|partition))"
    paths = {}
    for prefix in prefixes:
        module = everyday.resolve(prefix)
        for name in dir(module):
            value = getattr(module, name)
            if name[0] != "_" and callable(value) and re.match(sources, value.__module__):
                paths.setdefault(value, []).append(f"{prefix}.{name}")
    return paths


@pytest.mark.skipif(not IS_TENON, reason="lists Tenon's functions")
def test_every_function_is_documented_compared_and_called():
    files = ("test_variable_scopes.py", "test_everyday_effects.py")
    text = "\n".join([*EXPECTED, *((everyday.FOLDER.parent / name).read_text() for name in files)])
    called = set(re.findall(r"\b(?:tf|v1)(?:\.\w+)+", text))
    called |= {path.rpartition(".")[0] for path in called}
    functions = our_functions()
    assert [paths[0] for value, paths in functions.items() if not value.__doc__] == []
    assert [paths[0] for paths in functions.values() if called.isdisjoint(paths)] == []
    plain = [paths for value, paths in functions.items() if not isinstance(value, type)]
    assert [path for paths in plain for path in unique_paths(paths) if path not in SIGNATURES] == []


def unique_paths(paths):
    """Leaves out each v1 path that only repeats the one of today."""
    return [path for path in paths if path[:2] == "tf" or "tf" + path[2:] not in paths]
