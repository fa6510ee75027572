import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def start(script):
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": "-1"}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, script], env=environment, stdout=pipe, stderr=pipe, text=True
    )


def right_answers(process):
    output, progress = process.communicate()
    assert process.returncode == 0, progress
    assert "#] 100%  epoch 20/20" in progress
    return int(re.fullmatch(r"(\d+) of 360 held-out digits are right\n", output)[1])


def test_it_learns_as_well_as_under_tensorflow(tmp_path):
    source = (HERE / "convnet.py").read_text()
    changed = source.replace("\nimport tenon as tf\n", "\nimport tensorflow as tf\n")
    assert changed != source
    (tmp_path / "convnet.py").write_text(changed)
    shutil.copy(HERE / "digits.csv.gz", tmp_path)
    ours, theirs = map(right_answers, [start(HERE / "convnet.py"), start(tmp_path / "convnet.py")])
    assert ours >= 350
    # Rounding differs, and 440 steps can carry that into a few of the closest calls.
    assert abs(ours - theirs) <= 3
