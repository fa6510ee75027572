"""Lists of tensors that a loop can build."""

import copy
from typing import Any, Self

from tenon import dtypes, errors, raw_ops
from tenon._core import context, convert
from tenon._core.composite import CompositeTensor
from tenon._core.shapes import TensorShape, as_shape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor


def _shape_tensor(shape: TensorShape) -> Tensor:
    dims = -1 if shape.rank is None else [-1 if dim is None else dim for dim in shape]
    return convert.constant(dims, dtypes.int32, name="element_shape")


class TensorArraySpec(TypeSpec):
    """The type of a TensorArray."""

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element_shape = as_shape(element_shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        self._size: int | None = None  # Not part of the type: only a loop passes it on.

    @classmethod
    def from_value(cls, value: "TensorArray") -> Self:
        """Returns the type of an array."""
        return cls(value.element_shape, value.dtype, value.dynamic_size, value._infer_shape)

    @property
    def value_type(self) -> type:
        """The class `TensorArray`."""
        return TensorArray

    def _serialize(self) -> tuple[Any, ...]:
        return self._element_shape, self._dtype, self._dynamic_size, self._infer_shape

    @property
    def _component_specs(self) -> Any:
        return [TensorSpec([], dtypes.variant)]

    def _to_components(self, value: Any) -> Any:
        return [value._as_list_tensor()]

    def _from_components(self, components: Any) -> "TensorArray":
        array = TensorArray(
            self._dtype,
            dynamic_size=self._dynamic_size,
            flow=components[0],
            infer_shape=self._infer_shape,
            element_shape=self._element_shape,
        )
        array._size = self._size
        return array

    def _refined(self, later: "TensorArraySpec") -> Self:
        """Returns the type of an array that is like this before a loop, and `later` in it."""
        refined = copy.copy(self)
        if later._element_shape.is_subtype_of(self._element_shape):
            refined._element_shape = later._element_shape
        refined._size = self._size if later._size == self._size else None
        return refined


class TensorArray(CompositeTensor):
    """A list of tensors of one dtype. Methods that change it return the array to use from then on.

    Args:
        dtype: The type of the elements.
        size: How many it has at first. Those that are never written read as zeros.
        dynamic_size: Whether writing past the end makes it grow.
        clear_after_read: Eagerly, unless it is False, each element can be read only once.
        tensor_array_name: Ignored.
        handle: Must be None, since version 1 arrays cannot be built.
        flow: The variant tensor of an existing array, in place of `size`.
        infer_shape: Whether all elements must have the shape of the first.
        element_shape: What is known of each element's shape.
        colocate_with_first_write_call: Ignored.
        name: The name of the op that makes it.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise NotImplementedError("a TensorArray cannot be made from a version 1 handle")
        if (size is None) == (flow is None):
            raise ValueError("a TensorArray needs either `size` or `flow`")
        self._dtype = dtypes.as_dtype(dtype).base_dtype
        self._dynamic_size = bool(dynamic_size)
        self._clear_after_read = clear_after_read is not False
        self._infer_shape = infer_shape
        self._element_shape = as_shape(element_shape)
        known = None if size is None or dynamic_size else convert.constant_value(size)
        self._size = None if known is None else int(known)
        self._flow: Any = flow
        # An array that is made eagerly is a Python list instead, and changes in place.
        self._items: list[Tensor | None] | None = None
        self._cleared: set[int] = set()
        if flow is None and context.executing_eagerly():
            self._items = [None] * int(size)
        elif flow is None:
            self._flow = self._reserve(size, name or "TensorArrayV2")

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements."""
        return self._dtype

    @property
    def dynamic_size(self) -> bool:
        """Whether it can grow."""
        return self._dynamic_size

    @property
    def element_shape(self) -> TensorShape:
        """What is known of each element's shape."""
        return self._element_shape

    @property
    def flow(self) -> Tensor:
        """A variant tensor that holds the elements."""
        return self._as_list_tensor()

    @property
    def handle(self) -> None:
        """None. Only version 1 arrays have a handle."""

    @property
    def _type_spec(self) -> TensorArraySpec:
        spec = TensorArraySpec.from_value(self)
        spec._size = self._size
        return spec

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self._dtype.name} element_shape={self._element_shape}>"

    def _reserve(self, size: Any, name: str | None = None) -> Tensor:
        return raw_ops.TensorListReserve(
            element_shape=_shape_tensor(self._element_shape),
            num_elements=size,
            element_dtype=self._dtype,
            name=name,
        )

    def _as_list_tensor(self) -> Tensor:
        if self._items is None:
            return self._flow  # type: ignore[no-any-return]
        flow = self._reserve(len(self._items))
        for index, item in enumerate(self._items):
            if item is not None:
                flow = raw_ops.TensorListSetItem(input_handle=flow, index=index, item=item)
        return flow

    def _eager_items(self) -> list[Tensor | None] | None:
        return self._items if context.executing_eagerly() else None

    def _with(self, flow: Tensor) -> Self:
        changed = copy.copy(self)
        changed._flow, changed._items = flow, None
        return changed

    def _element(self, value: Any, leading: int = 0) -> Tensor:
        """Converts what is to be stored, and notes its shape after the `leading` dimensions."""
        tensor = convert.convert_to_tensor(value, dtype_hint=self._dtype, name="value")
        if tensor.dtype.base_dtype is not self._dtype:
            message = f"a TensorArray of {self._dtype.name} cannot hold {tensor.dtype.name}"
            raise errors.InvalidArgumentError(None, None, message)
        self._note_shape(tensor.shape[leading:])
        return tensor

    def _note_shape(self, shape: TensorShape) -> None:
        if not self._element_shape.is_compatible_with(shape):
            raise ValueError(f"the elements have the shape {self._element_shape}, not {shape}")
        if self._infer_shape:
            self._element_shape = self._element_shape.merge_with(shape)

    def _list_arguments(self) -> dict[str, Any]:
        return {
            "input_handle": self.flow,
            "element_shape": _shape_tensor(self._element_shape),
            "element_dtype": self._dtype,
        }

    def _filled(self, items: list[Tensor | None], index: int) -> Tensor:
        if (item := items[index]) is None:
            written = (each.shape for each in items if each is not None)
            shape = self._element_shape
            shape = shape if shape.is_fully_defined() else next(written, shape)
            item = raw_ops.Fill(dims=shape, value=_zero(self._dtype))
        return item

    def size(self, name: str | None = None) -> Tensor:
        """Returns the number of elements."""
        if (known := self._size if self._items is None else len(self._items)) is not None:
            return convert.constant(known, dtypes.int32)
        return raw_ops.TensorListLength(input_handle=self._flow, name=name)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """Returns an element."""
        if (items := self._eager_items()) is None:
            item = raw_ops.TensorListGetItem(index=index, name=name, **self._list_arguments())
            item.set_shape(self._element_shape)
            return item
        index = int(index)
        if not 0 <= index < len(items):
            raise errors.OutOfRangeError(None, None, f"there is no element {index} of {len(items)}")
        if index in self._cleared:
            message = f"element {index} has been read; pass clear_after_read=False to keep it"
            raise errors.InvalidArgumentError(None, None, message)
        item = self._filled(items, index)
        if self._clear_after_read:
            items[index] = None
            self._cleared.add(index)
        return item

    def write(self, index: Any, value: Any, name: str | None = None) -> Self:
        """Returns the array with `value` at `index`."""
        item = self._element(value)
        if (items := self._eager_items()) is None:
            flow = raw_ops.TensorListSetItem(
                input_handle=self.flow,
                index=index,
                item=item,
                resize_if_index_out_of_bounds=self._dynamic_size,
                name=name,
            )
            return self._with(flow)
        index = int(index)
        if index < 0 or (index >= len(items) and not self._dynamic_size):
            raise errors.OutOfRangeError(None, None, f"there is no element {index} of {len(items)}")
        items += [None] * (index + 1 - len(items))
        items[index] = item
        self._cleared.discard(index)
        return self

    def stack(self, name: str | None = None) -> Tensor:
        """Returns the elements along a new first dimension."""
        if (items := self._eager_items()) is None:
            count = -1 if self._size is None else self._size
            stacked = raw_ops.TensorListStack(
                num_elements=count, name=name, **self._list_arguments()
            )
            stacked.set_shape(TensorShape([self._size]).concatenate(self._element_shape))
            return stacked
        if items:
            return raw_ops.Pack(values=[self._filled(items, index) for index in range(len(items))])
        inner = self._element_shape.as_list() if self._element_shape.is_fully_defined() else []
        return raw_ops.Fill(dims=[0, *inner], value=_zero(self._dtype))

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """Returns some elements along a new first dimension."""
        return raw_ops.TensorListGather(indices=indices, name=name, **self._list_arguments())

    def concat(self, name: str | None = None) -> Tensor:
        """Returns the elements joined along their first dimension."""
        shape = self._element_shape
        if shape.rank:
            shape = TensorShape([None]).concatenate(shape[1:])
        arguments = self._list_arguments() | {"element_shape": _shape_tensor(shape)}
        leading = convert.constant([], dtypes.int64)
        return raw_ops.TensorListConcatV2(leading_dims=leading, name=name, **arguments)[0]

    def unstack(self, value: Any, name: str | None = None) -> Self:
        """Returns the array with the rows of `value` as its elements."""
        rows = self._element(value, leading=1)
        if (items := self._eager_items()) is None:
            shape = _shape_tensor(self._element_shape)
            return self._with(
                raw_ops.TensorListFromTensor(tensor=rows, element_shape=shape, name=name)
            )
        if (count := len(rows)) > len(items) and not self._dynamic_size:
            raise ValueError(f"an array of size {len(items)} has no room for {count} rows")
        items[:] = raw_ops.Unpack(value=rows, num=count) if count else []
        self._cleared.clear()
        return self

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> Self:
        """Returns the array with each row of `value` at the matching index."""
        rows = self._element(value, leading=1)
        if self._eager_items() is None:
            flow = raw_ops.TensorListScatterIntoExistingList(
                input_handle=self.flow, tensor=rows, indices=indices, name=name
            )
            return self._with(flow)
        for index, row in zip(indices, rows):
            self.write(index, row)
        return self

    def split(self, value: Any, lengths: Any, name: str | None = None) -> Self:
        """Returns the array with pieces of `value`, of these lengths, as its elements."""
        whole = convert.convert_to_tensor(value, self._dtype, name="value")
        lengths = raw_ops.Cast(x=convert.convert_to_tensor(lengths), DstT=dtypes.int64)
        known = convert.constant_value(lengths)
        if known is not None and len(set(known.flat)) == 1:
            self._note_shape(TensorShape([int(known.flat[0])]).concatenate(whole.shape[1:]))
        if (items := self._eager_items()) is None:
            shape = _shape_tensor(self._element_shape)
            flow = raw_ops.TensorListSplit(
                tensor=whole, element_shape=shape, lengths=lengths, name=name
            )
            return self._with(flow)
        if known.ndim != 1 or known.sum() != len(whole):
            message = f"the lengths {known} do not add up to the {len(whole)} rows"
            raise errors.InvalidArgumentError(None, None, message)
        if len(known) != len(items) and not self._dynamic_size:
            message = f"an array of size {len(items)} cannot hold {len(known)} pieces"
            raise errors.InvalidArgumentError(None, None, message)
        items[:] = raw_ops.SplitV(value=whole, size_splits=lengths, axis=0, num_split=len(known))
        self._cleared.clear()
        return self

    def identity(self) -> Self:
        """Returns the same elements, after the control dependencies that are in force."""
        return self if self._items is not None else self._with(raw_ops.Identity(input=self._flow))

    def mark_used(self) -> None:
        """Does nothing: Tenon does not warn of results that are dropped."""

    def close(self, name: str | None = None) -> Any:
        """Frees the elements of an eager array. In a graph it returns an op that does nothing."""
        if (items := self._eager_items()) is not None:
            items.clear()
        return raw_ops.NoOp(name=name)


def _zero(dtype: dtypes.DType) -> Tensor:
    return convert.constant(b"" if dtype is dtypes.string else False, dtype)
