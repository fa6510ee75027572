"""Printing tensors when they are computed."""

import pprint
import sys
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import nest
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops.elementwise import RAGGED_TYPES

_PLACEHOLDER = "\1\2"


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def _stream_name(stream: Any) -> str:
    if stream in (sys.stdout, sys.__stdout__):
        return "stdout"
    if stream in (sys.stderr, sys.__stderr__):
        return "stderr"
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    raise ValueError(f"output_stream must be sys.stdout, sys.stderr or 'file://...', not {stream}")


def print(*inputs: Any, **kwargs: Any) -> Any:
    """Prints tensors and Python values, in a graph each time that it runs.

    Takes `output_stream` (sys.stderr by default), `summarize` (the elements shown at each end of
    an axis, or -1 for all), `sep`, `end` and `name`.
    """
    stream = _stream_name(kwargs.pop("output_stream", sys.stderr))
    summarize, name = kwargs.pop("summarize", 3), kwargs.pop("name", None)
    separator, end = kwargs.pop("sep", " "), kwargs.pop("end", "\n")
    if kwargs:
        raise ValueError(f"print has no arguments {sorted(kwargs)}")
    tensors: list[Tensor] = []

    def mark(value: Any) -> Any:
        if isinstance(value, SparseTensor | IndexedSlices):
            parts = [mark(part) for part in (value.indices, value.values, value.dense_shape)]
            layout = "'{}(indices={}, values={}, shape={})'"
            return _Verbatim(layout.format(type(value).__name__, *parts))
        if type(value) in RAGGED_TYPES:
            parts = [mark(value.values), mark(value.row_splits)]
            return _Verbatim("RaggedTensor(values={}, row_splits={})".format(*parts))
        if isinstance(value, Tensor) or hasattr(value, "read_value"):
            tensors.append(convert_to_tensor(value))
            return _Verbatim(_PLACEHOLDER)
        return value

    pieces = [
        value if isinstance(value, str) else pprint.pformat(nest.map_structure(mark, value))
        for value in inputs
    ]
    template = separator.join(pieces)
    text: Any = template
    if (
        template == _PLACEHOLDER
        and tensors[0].dtype == dtypes.string
        and tensors[0].shape.rank == 0
    ):
        text = tensors[0]
    elif tensors:
        text = raw_ops.StringFormat(
            inputs=tensors, template=template, placeholder=_PLACEHOLDER, summarize=summarize
        )
    # The op writes to the file descriptor, past what Python has buffered.
    sys.stdout.flush()
    return raw_ops.PrintV2(input=text, output_stream=stream, end=end, name=name)
