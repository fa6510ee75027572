import re
import subprocess
import sys
from pathlib import Path

import movielens
import pytest

HERE = Path(__file__).parent


def numbers(*command):
    output = subprocess.check_output(command, cwd=HERE, text=True)
    return [float(each) for each in re.findall(r"\d\.\d+", output)]


def test_it_beats_hashing_and_go_serves_the_increment(tmp_path):
    try:
        movielens.find_data()
    except FileNotFoundError as error:
        pytest.skip(str(error))
    mean, growing, hashed = numbers(sys.executable, "recommend.py", tmp_path)
    assert growing < 0.9 and growing + 0.02 < hashed < mean
    before_liked, before_disliked, liked, disliked = numbers(
        "go", "run", "-buildvcs=false", ".", tmp_path
    )
    assert before_liked < before_disliked
    assert liked > disliked + 1
