import pytest
from harness import answers
from harness.cases import families, load_family
from harness.client import REPOSITORY


@pytest.fixture(scope="session")
def all_cases():
    """Every case, with its answer in the cache."""
    by_family = {family: load_family(family) for family in families()}
    answers.ask_oracle(by_family)
    return [case for cases in by_family.values() for case in cases]


@pytest.fixture(scope="session")
def shared():
    """The folder of public models and files, which is not part of the repository."""
    folder = REPOSITORY.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"{folder} is not there")
    return folder
