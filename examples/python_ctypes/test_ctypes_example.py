import subprocess
import sys
from pathlib import Path


def test_it_reads_a_stroke_as_a_one_without_any_package():
    command = [sys.executable, "-I", "-S", Path(__file__).with_name("classify.py")]
    assert subprocess.check_output(command, text=True) == "1\n"
