"""A loss as two graphs: one finds a batch's keys, and the other takes their rows.

That is what lets a worker ask for all its rows at once, before it computes anything.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from tenon import dtypes, raw_ops
from tenon._core import context, nest
from tenon._core.convert import constant_value, convert_to_tensor, to_eager
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.shapes import TensorShape
from tenon._core.specs import TensorSpec
from tenon._core.tape import GradientTape
from tenon._core.tensor import Tensor
from tenon._distribute.messages import Array, Rules
from tenon._distribute.replica import Replica
from tenon._embedding.hash_table import HashTable
from tenon._embedding.lookups import ReadOnlyAdmitStrategy
from tenon._embedding.table import Table
from tenon._embedding.variable import concatenated
from tenon._graph.function import function
from tenon._graph.subgraphs import needed_for
from tenon._graph.wrapped_function import wrap_function
from tenon._train.updates import as_scalar

Loss = Callable[[Any, Any], Any]
_RANDOM_OPS = ("Random", "Multinomial", "Sampler", "TruncatedNormal")


@dataclasses.dataclass
class Group:
    """Lookups that travel together: all of an embedding variable's, or one of a hash table's."""

    table: int
    rules: Rules | None = None
    keys: list[Tensor] = dataclasses.field(default_factory=list)
    frequencies: Tensor | None = None


def _flat(tensor: Tensor) -> Tensor:
    return tensor if tensor.shape.rank == 1 else raw_ops.Reshape(tensor=tensor, shape=[-1])


def _refuse(reason: str) -> NoReturn:
    raise NotImplementedError(f"in a distributed loss, {reason}")


class _Tracer:
    """Stands in for the tables while the loss is traced."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._graph = context.current_graph()
        self._numbers = {id(table): index for index, table in enumerate(replica.tables)}
        self.groups: list[Group] = []

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        # The model's own tf.functions are traced in place, so that their lookups are seen here.
        inlined = context.functions_run_eagerly()
        context.run_functions_eagerly(True)
        for table in self._replica.tables:
            table._remote = self
        try:
            yield
        finally:
            context.run_functions_eagerly(inlined)
            for table in self._replica.tables:
                table._remote = None

    def lookup(
        self,
        table: Table,
        keys: Tensor,
        strategy: Any = None,
        frequencies: Any = None,
        default: Any = 0,
    ) -> Tensor:
        if context.current_graph() is not self._graph:
            _refuse(f"{table.name} cannot be looked up inside a branch or a loop")
        number = self._numbers[id(table)]
        if isinstance(table, HashTable):
            self.groups.append(_hash_group(number, table, keys, strategy, frequencies, default))
        elif all(group.table != number for group in self.groups):
            self.groups.append(Group(number))
        index = max(i for i, group in enumerate(self.groups) if group.table == number)
        self.groups[index].keys.append(_flat(keys))
        rows = self._rows(table, index)
        if keys.shape.rank != 1:
            dims = [raw_ops.Shape(input=keys), convert_to_tensor(table.shape.as_list(), "int32")]
            rows = raw_ops.Reshape(tensor=rows, shape=concatenated(dims))
        rows.set_shape(keys.shape.concatenate(table.shape))
        return rows

    def stamp_last_lookup(self) -> None:
        group = self.groups[-1]
        assert group.rules is not None
        group.rules = group.rules._replace(stamps=True)

    def _rows(self, table: Table, group: int) -> Tensor:
        """A row for each key of the group's latest lookup."""
        shape = TensorShape([None]).concatenate(table.shape)
        return raw_ops.Placeholder(dtype=table.dtype, shape=shape)


def _hash_group(
    number: int, table: Table, keys: Tensor, strategy: Any, frequencies: Any, default: Any
) -> Group:
    default = constant_value(convert_to_tensor(default, table.dtype))
    if default is None:
        _refuse(f"the default value of {table.name} must be a constant")
    counts = strategy is not None and not isinstance(strategy, ReadOnlyAdmitStrategy)
    group = Group(number, Rules(strategy, default, sees_repeats=counts))
    if counts and frequencies is not None:
        each = as_scalar(frequencies, dtypes.int64)
        group.frequencies = _flat(raw_ops.BroadcastTo(input=each, shape=raw_ops.Shape(input=keys)))
    return group


class _RowTracer(_Tracer):
    """Answers lookups from the rows that the shards sent."""

    def __init__(self, replica: Replica, fetched: list[Any], tape: GradientTape) -> None:
        super().__init__(replica)
        self._fetched, self._tape = fetched, tape
        self.results: list[list[Tensor]] = [[] for _ in fetched]

    def _rows(self, table: Table, group: int) -> Tensor:
        results = self.results[group]
        rows, places = self._fetched[group]
        results.append(raw_ops.GatherV2(params=rows, indices=places[len(results)], axis=0))
        if table.trainable and table.dtype.is_floating:
            self._tape.watch(results[-1])
        return results[-1]


def _summed(rows: Tensor, places: list[Tensor], gradients: list[Any]) -> Any:
    """Each row's gradient, and the number of its occurrences that have one."""
    pairs = [(convert_to_tensor(g), at) for g, at in zip(gradients, places) if g is not None]
    if not pairs:
        return None
    values, segments = (concatenated(list(column)) for column in zip(*pairs))
    ones, count = raw_ops.OnesLike(x=segments), raw_ops.Shape(input=rows)[0]
    return tuple(
        raw_ops.UnsortedSegmentSum(data=data, segment_ids=segments, num_segments=count)
        for data in (values, ones)
    )


class Program:
    """The loss, traced for batches with the structure of `batch` and leaves of the given specs."""

    def __init__(self, replica: Replica, loss: Loss, batch: Any, specs: list[Any]) -> None:
        self._replica, self._loss, self.specs = replica, loss, specs
        self.structure = nest.map_structure(lambda _: None, batch)
        self.groups: list[Group] = []
        self._trace_keys()
        self._trace_gradients()
        numbers = {id(each): index for index, each in enumerate(replica.variables)}
        self._check_state(numbers)
        self.variables = sorted(
            numbers[id(v)] for v in self._gradients.variables if id(v) in numbers
        )

    def find_keys(self, tensors: list[Tensor]) -> Any:
        """From a batch's tensors to each group's keys, by lookup, and its frequencies."""
        return self._keys._call_eagerly(tuple(tensors)) if self.groups else []

    def compute(self, tensors: list[Tensor], fetched: list[Array]) -> Any:
        """Returns the loss, and the gradients of each group and of the dense variables.

        `fetched` has each group's rows, followed by the places in them of each of its lookups.
        """
        return self._gradients._call_eagerly((*tensors, *map(to_eager, fetched)))

    def _run_loss(self, tracer: _Tracer, leaves: Any) -> Tensor:
        with tracer.standing_in():
            batch = nest.pack_sequence_as(self.structure, list(leaves))
            loss = self._loss(self._replica.model, batch)
        if not isinstance(loss, Tensor) or loss.shape.rank not in (0, None):
            raise TypeError(f"the loss must be a scalar tensor, not {loss!r:.200}")
        return loss

    def _trace_keys(self) -> None:
        arguments: list[Any] = []

        def record(*tensors: Tensor) -> None:
            arguments.extend(tensors)
            tracer = _Tracer(self._replica)
            self._run_loss(tracer, nest.pack_sequence_as(self.specs, arguments, True))
            self.groups = tracer.groups
            for group in self.groups:
                group.keys = [raw_ops.Identity(input=keys) for keys in group.keys]

        traced = wrap_function(record, nest.flatten(self.specs, expand_composites=True))
        wanted = [(group.keys, group.frequencies) for group in self.groups]
        tensors = [each for each in nest.flatten(wanted) if each is not None]
        for op in needed_for(tensors, arguments + traced.graph.internal_captures)[0]:
            is_random = any(word in op.type for word in _RANDOM_OPS) and "Stateless" not in op.type
            if is_random or op.type in ("Placeholder", "ReadVariableOp", "ResourceGather"):
                cause = "another lookup" if op.type == "Placeholder" else f"a {op.type} op"
                _refuse(f"keys must follow from the batch alone, but some depend on {cause}")
        if wanted:
            self._keys = traced.prune(arguments, wanted)

    def _trace_gradients(self) -> None:
        variables = self._replica.variables

        def compute(leaves: list[Any], fetched: list[Any]) -> Any:
            with GradientTape() as tape:
                tracer = _RowTracer(self._replica, fetched, tape)
                loss = self._run_loss(tracer, leaves)
            trained = {i: each for i, each in enumerate(variables) if each.trainable}
            by_lookup, dense = tape.gradient(loss, (tracer.results, trained))
            rows = [_summed(own, at, found) for (own, at), found in zip(fetched, by_lookup)]
            if all(each is None for each in (*rows, *dense.values())):
                raise ValueError("the loss has no gradient for any variable or table")
            gradients = {
                index: (g.values, g.indices) if isinstance(g, IndexedSlices) else (g, None)
                for index, g in dense.items()
                if g is not None
            }
            return loss, rows, gradients

        fetched = []
        for group in self.groups:
            table = self._replica.tables[group.table]
            places = [TensorSpec([None], dtypes.int32) for _ in group.keys]
            fetched.append((TensorSpec([None, *table.shape], table.dtype), places))
        self._gradients = function(compute).get_concrete_function(self.specs, fetched)

    def _check_state(self, numbers: dict[int, int]) -> None:
        for variable in self._gradients.variables:
            if (
                variable.trainable
                and not isinstance(variable, Table)
                and id(variable) not in numbers
            ):
                _refuse(f"{variable.name} must be part of what build returns")
        captured = {id(handle) for handle in self._gradients.captured_inputs}
        for table in self._replica.tables:
            if any(id(each.handle) in captured for each in (table, *table._slot_tables.values())):
                _refuse(f"the table {table.name} can only be looked up by key, with its own rows")
