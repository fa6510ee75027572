"""A variable that is stored in parts along one axis."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor, register_tensor_conversion_function
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._ops import array


@dataclasses.dataclass
class SaveSliceInfo:
    """Where a part lies in the whole variable, under whose name a checkpoint stores it."""

    full_name: str
    full_shape: list[int]
    var_offset: list[int]
    var_shape: list[int]

    @property
    def spec(self) -> str:
        """The slice as SaveV2 takes it, such as "10 2 0,4:0,2"."""
        extents = (f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape))
        return " ".join([*map(str, self.full_shape), ":".join(extents)])


def slices_of(name: str, shape: list[int], partitions: Sequence[int]) -> list[SaveSliceInfo]:
    """Cuts `shape` as a partitioner said. The first parts take the rows that are left over."""
    if not isinstance(partitions, Sequence) or len(partitions) != len(shape):
        raise ValueError(f"the partitioner gave {partitions} for {name}, whose shape is {shape}")
    if any(count < 1 for count in partitions) or sum(count > 1 for count in partitions) > 1:
        raise ValueError(f"{name} can be split along one axis only, not into {partitions}")
    count = max(partitions)
    axis = list(partitions).index(count)
    rows, extra = divmod(shape[axis], count)
    slices = []
    for index in range(count):
        offset, sizes = [0] * len(shape), list(shape)
        offset[axis], sizes[axis] = index * rows + min(index, extra), rows + (index < extra)
        slices.append(SaveSliceInfo(name, list(shape), offset, sizes))
    return slices


class PartitionedVariable:
    """Variables that together are one. Iterating gives them, and converting joins them."""

    def __init__(
        self,
        name: str,
        shape: Any,
        dtype: dtypes.DType,
        variable_list: Sequence[Any],
        partitions: Sequence[int],
    ) -> None:
        self.name, self.shape, self.dtype = name, TensorShape(shape), dtype
        self._variable_list = list(variable_list)
        self._partitions = list(partitions)
        self._axis = self._partitions.index(max(partitions))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    def __repr__(self) -> str:
        return (
            f"<tenon.PartitionedVariable {self.name!r} shape={self.shape} "
            f"dtype={self.dtype.name} parts={len(self)}>"
        )

    def get_shape(self) -> TensorShape:
        """The shape of the whole."""
        return self.shape

    def _get_variable_list(self) -> list[Any]:
        return self._variable_list

    def _get_partitions(self) -> list[int]:
        return self._partitions

    def as_tensor(self) -> Tensor:
        """The parts' values, joined."""
        graph = context.current_graph()
        joined = array.concat([convert_to_tensor(part) for part in self], self._axis)
        with contextlib.nullcontext() if graph is None else graph.name_scope(None):
            return raw_ops.Identity(input=joined, name=self.name)

    def _update(self, method: str, value: Any, name: str | None, read_value: bool) -> list[Any]:
        if isinstance(value, PartitionedVariable):
            value = list(value)
        if not isinstance(value, list):
            sizes = [part.shape[self._axis] for part in self]
            value = array.split(convert_to_tensor(value, self.dtype), sizes, self._axis)
        if len(value) != len(self):
            raise ValueError(f"{self.name} has {len(self)} parts, but {len(value)} were given")
        return [
            getattr(part, method)(piece, name=name and f"{name}_{index}", read_value=read_value)
            for index, (part, piece) in enumerate(zip(self, value))
        ]

    def assign(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> list[Any]:
        """Assigns a whole tensor, or a list with a value for each part."""
        return self._update("assign", value, name, read_value)

    def assign_add(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> list[Any]:
        """Adds a whole tensor, or a list with a value for each part."""
        return self._update("assign_add", value, name, read_value)

    def assign_sub(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> list[Any]:
        """Subtracts a whole tensor, or a list with a value for each part."""
        return self._update("assign_sub", value, name, read_value)


def _to_tensor(
    value: PartitionedVariable, dtype: Any = None, name: str | None = None, as_ref: bool = False
) -> Tensor:
    if dtype is not None and dtype != value.dtype:
        raise ValueError(f"{value!r} cannot be converted to {dtype!r}")
    return value.as_tensor()


register_tensor_conversion_function(PartitionedVariable, _to_tensor)
