"""What `Session.run` takes and returns, to and from flat tensors and arrays."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tenon import dtypes
from tenon._core import arrays, nest
from tenon._core.composite import CompositeTensor
from tenon._core.indexed_slices import IndexedSlices, IndexedSlicesValue
from tenon._core.sparse_tensor import SparseTensor, SparseTensorValue
from tenon._core.tensor import EagerTensor, Tensor
from tenon._graph.graph import Graph
from tenon._graph.handles import TensorHandle
from tenon._graph.operation import Operation, SymbolicTensor

Endpoint = tuple[int, int]
_Builder = Callable[[Mapping[Endpoint, Any]], Any]


def _parts(value: Any) -> tuple[list[Any], Callable[..., Any]] | None:
    """Returns a composite's tensors, and what makes its value of theirs. None for anything else."""
    if isinstance(value, SparseTensor):
        return [value.indices, value.values, value.dense_shape], SparseTensorValue
    if isinstance(value, IndexedSlices):
        return [value.values, value.indices, value.dense_shape], IndexedSlicesValue
    if isinstance(value, CompositeTensor) and hasattr(value, "_session_parts"):
        return value._session_parts()  # type: ignore[no-any-return]
    return None


class Fetches:
    """The distinct tensors and operations in a structure of fetches."""

    def __init__(self, graph: Graph, structure: Any) -> None:
        self._graph = graph
        self.tensors: dict[Endpoint, SymbolicTensor] = {}
        self.targets: dict[int, Operation] = {}
        # Nests the tensors' values as the fetches were.
        self.build = self._add(structure)

    def _add(self, fetch: Any) -> _Builder:
        if isinstance(fetch, Mapping):
            builders = {key: self._add(value) for key, value in fetch.items()}
            return lambda values: _like(
                fetch, {key: each(values) for key, each in builders.items()}
            )
        if isinstance(fetch, list | tuple) or hasattr(type(fetch), "__attrs_attrs__"):
            items = [self._add(item) for item in nest._children(fetch, False) or ()]
            return lambda values: nest._rebuild(fetch, [each(values) for each in items])
        if (composite := _parts(fetch)) is not None:
            parts = [_nothing if part is None else self._add(part) for part in composite[0]]
            return lambda values: composite[1](*[each(values) for each in parts])
        try:
            element = self._graph.as_graph_element(fetch)
        except (KeyError, ValueError) as error:
            raise ValueError(f"{fetch!r} cannot be fetched: {error.args[0]}") from None
        except TypeError:
            raise TypeError(
                f"a fetch is a symbolic tensor, an operation or a name, not {fetch!r:.80}"
            ) from None
        if not self._graph.is_fetchable(element):
            raise ValueError(f"{element!r} has been marked as not fetchable")
        if isinstance(element, Operation):
            self.targets[element._index] = element
            return _nothing
        self.tensors[element._endpoint] = element
        return lambda values: values[element._endpoint]


def _nothing(values: Any) -> None:
    return None


def _like(mapping: Any, items: dict[Any, Any]) -> Any:
    cls = nest.plain_type(mapping)
    return cls(mapping.default_factory, items) if hasattr(cls, "default_factory") else cls(items)


def feed_tensors(graph: Graph, key: Any) -> list[SymbolicTensor]:
    """Returns the tensors that a key of `feed_dict` stands for."""
    if isinstance(key, tuple):
        return [tensor for each in key for tensor in feed_tensors(graph, each)]
    if (composite := _parts(key)) is not None:
        return feed_tensors(graph, tuple(part for part in composite[0] if part is not None))
    try:
        return [graph.as_graph_element(key, allow_operation=False)]
    except (KeyError, TypeError, ValueError) as error:
        raise TypeError(f"{key!r:.80} cannot be fed: {error.args[0]}") from None


def flat_feeds(graph: Graph, key: Any, value: Any) -> Iterator[tuple[SymbolicTensor, Any]]:
    """Yields each tensor of a key, with an array or a TensorHandle for it."""
    composite = _parts(key)
    if composite is None and not isinstance(key, tuple):
        (tensor,) = feed_tensors(graph, key)
        if not graph.is_feedable(tensor):
            raise ValueError(f"{tensor!r} cannot be fed, since the graph was built on its value")
        yield tensor, value if isinstance(value, TensorHandle) else _array_for(tensor, value)
        return
    keys = key if composite is None else composite[0]
    values = value._session_parts() if hasattr(value, "_session_parts") else value
    if len(values) != len(keys) and any(each is not None for each in keys[len(values) :]):
        raise ValueError(f"{key!r} needs {len(keys)} values, but got {len(values)}")
    for inner, part in zip(keys, values):
        if inner is not None:
            yield from flat_feeds(graph, inner, part)


def _array_for(tensor: SymbolicTensor, value: Any) -> Any:
    dtype = tensor.dtype.base_dtype
    if isinstance(value, EagerTensor) and value.dtype is dtype and not dtype.is_numpy_compatible:
        return value  # An earlier run gave it, since no array could hold it.
    if isinstance(value, Tensor):
        raise TypeError(f"{tensor.name} cannot be fed a tensor: give it an array or Python values")
    if dtype is dtypes.string:
        array = arrays.to_array(value, dtype)[0]
    else:
        try:
            array = np.asarray(value, dtype.as_numpy_dtype, order="C")
        except OverflowError as error:
            raise TypeError(f"{tensor.name} cannot be fed that value: {error}") from None
    if not tensor.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"{tensor.name} has the shape {tensor.shape}, and cannot be fed one of {array.shape}"
        )
    return array
