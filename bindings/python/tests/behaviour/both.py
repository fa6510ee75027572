"""Gives behaviour tests their `tf`: Tenon, or TensorFlow if TENON_TEST_TENSORFLOW is set.

As a script, it runs pytest under TensorFlow: `python both.py test_tensors.py -k slicing`.
"""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    import pytest

    os.environ["TENON_TEST_TENSORFLOW"] = "1"
    options = ["-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", "--disable-warnings"]
    sys.exit(pytest.main(options + (sys.argv[1:] or [str(Path(__file__).parent)])))

IS_TENON = "TENON_TEST_TENSORFLOW" not in os.environ

if IS_TENON:
    import tenon as tf
else:
    import tensorflow as tf

__all__ = ["IS_TENON", "tf"]
