"""Whole models: those that other people published, and the zoo of Keras layers."""

import functools
import os

import pytest
from harness import answers, check
from harness.client import REPOSITORY
from harness.isolation import Crash, isolated
from harness.model_cases import open_session, read_case, run_difference
from harness.zoo import zoo_models

PUBLIC_MODELS = REPOSITORY.parent / "shared/models"


def first_difference(folder, optimize):
    os.environ["TENON_OPTIMIZE"] = optimize
    case = read_case(folder)
    with open_session(check.tenon(), folder, case) as session:
        for number, run in enumerate(case["runs"]):
            if difference := run_difference(session, case, run):
                return f"run {number}: {difference}"
    return None


def require_recorded_answers(folder):
    for optimize, result in zip("01", isolated(functools.partial(first_difference, folder), "01")):
        if result is not None:
            cause = result.cause if isinstance(result, Crash) else result
            pytest.fail(f"{folder}, with TENON_OPTIMIZE={optimize}: {cause}", pytrace=False)


@pytest.fixture(scope="session")
def export_failures():
    if all(entry.is_exported for entry in zoo_models()):
        return ""
    return answers.run_with_tensorflow("zoo_export")


@pytest.mark.parametrize("entry", zoo_models(), ids=str)
def test_keras_model(entry, export_failures):
    assert entry.is_exported, export_failures
    require_recorded_answers(entry.folder)


@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in PUBLIC_MODELS.glob("*/case.json")) or ["absent"]
)
def test_public_model(name, shared):
    require_recorded_answers(shared / "models" / name)
