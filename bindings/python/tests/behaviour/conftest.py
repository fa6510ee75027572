import pytest
from both import IS_TENON, tf


@pytest.fixture(autouse=True)
def fresh_default_graph():
    """TensorFlow can leave a caching device in the root variable scope, for later tests."""
    if not IS_TENON:
        tf.compat.v1.reset_default_graph()
