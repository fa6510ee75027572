"""Compares the two packages directly, so it has tests only in TensorFlow's process."""

import inspect
import operator

import pytest
from both import IS_TENON, tf

CALLABLES = """constant convert_to_tensor custom_gradient get_static_value is_tensor stop_gradient
register_tensor_conversion_function type_spec_from_value as_dtype TensorShape TensorSpec Module
IndexedSlices IndexedSlicesSpec SparseTensor SparseTensorSpec Variable.__init__ Variable.assign
Variable.assign_add Variable.scatter_add Variable.scatter_nd_update Variable.sparse_read
GradientTape GradientTape.gradient GradientTape.jacobian GradientTape.batch_jacobian nest.flatten
nest.pack_sequence_as nest.assert_same_structure config.list_physical_devices
experimental.dlpack.to_dlpack experimental.dlpack.from_dlpack""".split()


def keywords(function):
    return list(inspect.signature(function).parameters)


def defaults(package, op):
    parameters = inspect.signature(getattr(package.raw_ops, op)).parameters
    return {key: plain(parameter.default) for key, parameter in parameters.items()}


def plain(value):
    return getattr(value, "name", value) if not isinstance(value, list) else [*map(plain, value)]


if not IS_TENON:
    tenon = pytest.importorskip("tenon")

    def test_raw_ops_have_tensorflows_keywords_and_defaults():
        shared = sorted(set(dir(tenon.raw_ops)) & set(dir(tf.raw_ops)))
        assert len(shared) > 680
        assert [op for op in shared if defaults(tenon, op) != defaults(tf, op)] == []

    @pytest.mark.parametrize("name", CALLABLES)
    def test_functions_have_tensorflows_keywords(name):
        find = operator.attrgetter(name)
        assert keywords(find(tenon)) == keywords(find(tf))
