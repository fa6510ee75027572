"""Loops over the rows of tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import convert, nest
from tenon._core.composite import CompositeTensor
from tenon._core.shapes import TensorShape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor
from tenon._graph.loops import while_loop
from tenon._graph.scopes import name_scope
from tenon._graph.tensor_array import TensorArray


class _Rows:
    """Nested tensors with the same first dimension, to be read a row at a time."""

    def __init__(self, fn: Any, elems: Any) -> None:
        if not callable(fn):
            raise TypeError(f"fn must be callable, but is {fn!r:.80}")
        leaves = nest.flatten(elems)
        if any(isinstance(leaf, CompositeTensor) for leaf in leaves):
            raise NotImplementedError("Tenon can loop only over the rows of dense tensors")
        tensors = [convert.convert_to_tensor(leaf, name="elem") for leaf in leaves]
        if not tensors or any(tensor.shape.rank == 0 for tensor in tensors):
            raise ValueError("elems must hold tensors that have at least one dimension")
        self.known = TensorShape([None])
        for tensor in tensors:
            self.known = self.known.merge_with(tensor.shape[:1])
        known = self.known[0]
        self.count: Any = raw_ops.Shape(input=tensors[0])[0] if known is None else known
        self._structure = elems
        self._arrays = [
            TensorArray(tensor.dtype, self.count, clear_after_read=False).unstack(tensor)
            for tensor in tensors
        ]

    def __getitem__(self, index: Any) -> Any:
        return nest.pack_sequence_as(self._structure, [array.read(index) for array in self._arrays])

    def specs(self) -> Any:
        return nest.pack_sequence_as(self._structure, [array.dtype for array in self._arrays])

    def new_arrays(self, specs: Any, infer_shape: bool) -> list[TensorArray]:
        """Returns an array with as many rows for each dtype or TensorSpec."""
        arrays = []
        for spec in nest.flatten(specs):
            if not isinstance(spec, TypeSpec):
                spec = TensorSpec(None, dtypes.as_dtype(spec))
            if not isinstance(spec, TensorSpec):
                raise NotImplementedError(f"Tenon can stack only dense tensors, not {spec!r}")
            arrays.append(
                TensorArray(
                    spec.dtype, self.count, infer_shape=infer_shape, element_shape=spec.shape
                )
            )
        return arrays

    def stack(self, structure: Any, arrays: Sequence[TensorArray]) -> Any:
        tensors = [array.stack() for array in arrays]
        for tensor in tensors:
            tensor.set_shape(self.known.concatenate(tensor.shape[1:]))
        return nest.pack_sequence_as(structure, tensors)


def _write(arrays: Sequence[TensorArray], index: Any, like: Any, values: Any) -> list[TensorArray]:
    nest.assert_same_structure(like, values, check_types=False)
    return [array.write(index, value) for array, value in zip(arrays, nest.flatten(values))]


def _converted(values: Any) -> Any:
    return nest.map_structure(convert.convert_to_tensor, values)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Returns `fn` of each row of the nested `elems`, stacked.

    If the results differ from the rows in dtypes or nesting, `fn_output_signature`, or its older
    name `dtype`, must give a dtype or a TensorSpec for each.
    """
    with name_scope(name or "map"):
        rows = _Rows(fn, elems)
        specs = dtype if fn_output_signature is None else fn_output_signature
        specs = rows.specs() if specs is None else specs
        _, arrays = while_loop(
            lambda index, _: index < rows.count,
            lambda index, arrays: (index + 1, _write(arrays, index, specs, fn(rows[index]))),
            (0, rows.new_arrays(specs, infer_shape)),
            parallel_iterations=parallel_iterations or 10,
            back_prop=back_prop,
        )
        return rows.stack(specs, arrays)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Returns each value of `total = fn(total, row)`, stacked.

    Without an `initializer` the first row is the first total. With `reverse` the last is.
    """
    with name_scope(name or "scan"):
        rows = _Rows(fn, elems)

        def position(step: Any) -> Any:
            return rows.count - 1 - step if reverse else step

        first = rows[position(0)] if initializer is None else _converted(initializer)
        arrays = rows.new_arrays(nest.map_structure(lambda each: each.dtype, first), infer_shape)
        if initializer is None:
            arrays = _write(arrays, position(0), first, first)

        def advance(step: Tensor, total: Any, arrays: list[TensorArray]) -> tuple[Any, ...]:
            total = fn(total, rows[position(step)])
            return step + 1, total, _write(arrays, position(step), first, total)

        *_, arrays = while_loop(
            lambda step, *_: step < rows.count,
            advance,
            (int(initializer is None), first, arrays),
            parallel_iterations=parallel_iterations,
            back_prop=back_prop,
        )
        return rows.stack(first, arrays)


def _fold(fn: Any, elems: Any, initializer: Any, back_prop: bool, reverse: bool) -> Any:
    rows = _Rows(fn, elems)

    def row(step: Any) -> Any:
        return rows[rows.count - 1 - step if reverse else step]

    return while_loop(
        lambda step, _: step < rows.count,
        lambda step, total: (step + 1, fn(total, row(step))),
        (1, row(0)) if initializer is None else (0, _converted(initializer)),
        back_prop=back_prop,
    )[1]


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Returns the last `total = fn(total, row)`. By default the first total is the first row."""
    with name_scope(name or "foldl"):
        return _fold(fn, elems, initializer, back_prop, reverse=False)


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """As `foldl`, from the last row to the first."""
    with name_scope(name or "foldr"):
        return _fold(fn, elems, initializer, back_prop, reverse=True)
