"""Indexing a tensor with brackets."""

import dataclasses
import operator
import sys
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core import convert
from tenon._core.operators import Operators
from tenon._core.tensor import Tensor

_INDEX_DTYPES = (dtypes.int16, dtypes.int32, dtypes.int64)
_INT32_RANGE = range(-(2**31), 2**31)


@dataclasses.dataclass(slots=True)
class _Bounds:
    needs_int64: bool = False
    has_tensors: bool = False

    def check(self, index: Any) -> Any:
        if type(index) is not int:
            dtype = index.dtype.base_dtype if isinstance(index, Operators) else None
            if dtype in _INDEX_DTYPES and not index.shape.rank:
                self.has_tensors = True
                self.needs_int64 |= dtype is dtypes.int64
                return index
            try:
                index = operator.index(index)
            except TypeError:
                raise TypeError(
                    "an index is an integer, a slice, `...`, `tf.newaxis` or an integer scalar "
                    f"tensor, not {index!r:.200}; `tf.gather` takes several"
                ) from None
        self.needs_int64 |= index + 1 not in _INT32_RANGE or index not in _INT32_RANGE
        return index


def strided_slice_arguments(key: Any) -> dict[str, Any]:
    """Returns the inputs and masks of StridedSlice, or of an assignment to such a slice."""
    bounds = _Bounds()
    begin: list[Any] = []
    end: list[Any] = []
    strides: list[Any] = []
    begin_mask = end_mask = ellipsis_mask = new_axis_mask = shrink_axis_mask = 0
    for position, item in enumerate(key if isinstance(key, tuple | list) else (key,)):
        bit = 1 << position
        start, stop, step = 0, 0, 1
        if isinstance(item, slice):
            if item.start is None:
                begin_mask |= bit
            else:
                start = bounds.check(item.start)
            if item.stop is None or item.stop is sys.maxsize:
                end_mask |= bit
            else:
                stop = bounds.check(item.stop)
            if item.step is not None:
                step = bounds.check(item.step)
        elif item is Ellipsis:
            ellipsis_mask |= bit
        elif item is None:
            new_axis_mask |= bit
        else:
            shrink_axis_mask |= bit
            start = bounds.check(item)
            stop = start + 1
        begin.append(start)
        end.append(stop)
        strides.append(step)
    vectors: Any = begin, end, strides
    if bounds.needs_int64 or bounds.has_tensors or not begin:
        dtype = dtypes.int64 if bounds.needs_int64 else dtypes.int32
        vectors = [convert.convert_to_tensor(vector, dtype) for vector in vectors]
    return {
        "begin": vectors[0],
        "end": vectors[1],
        "strides": vectors[2],
        "begin_mask": begin_mask,
        "end_mask": end_mask,
        "ellipsis_mask": ellipsis_mask,
        "new_axis_mask": new_axis_mask,
        "shrink_axis_mask": shrink_axis_mask,
    }


def is_mask(key: Any) -> bool:
    """Returns whether it selects elements by booleans."""
    if isinstance(key, Operators):
        return key.dtype.is_bool
    return isinstance(key, bool) or (isinstance(key, np.ndarray) and key.dtype == np.bool_)


def get_item(value: Any, key: Any) -> Tensor:
    """Returns `value[key]`."""
    if is_mask(key):
        from tenon._ops.indexing import boolean_mask

        return boolean_mask(value, key)
    return raw_ops.StridedSlice(input=value, name="strided_slice", **strided_slice_arguments(key))
