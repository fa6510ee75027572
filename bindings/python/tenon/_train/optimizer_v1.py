"""The base of the optimizers in `compat.v1.train`."""

from collections.abc import Callable, Iterable
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context, nest
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.tape import GradientTape
from tenon._core.variable import Variable
from tenon._core.variable_v1 import RefVariable, VariableV1
from tenon._train import updates
from tenon._train.global_step import get_global_step
from tenon._train.slots import Pairs, SlotKeeper, checked_pairs, flat_variables


class Optimizer(SlotKeeper):
    """Computes gradients and applies them, in a graph or eagerly.

    A subclass makes its slots in `_create_slots`, and changes a variable in
    `_resource_apply_dense` and `_resource_apply_sparse`, or for a reference variable in
    `_apply_dense` and `_apply_sparse`. `_prepare` runs before the updates, and `_finish` after.
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("an optimizer needs a name")
        super().__init__(None)
        self._use_locking = use_locking
        self._name = name
        self._labels: dict[str, str] = {}
        # Variables of its own, by the graph that they are in and their name.
        self._extras: dict[tuple[Any, str], Variable] = {}

    def get_name(self) -> str:
        """The name of its operations and slots."""
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        """`compute_gradients`, and then `apply_gradients`."""
        pairs = self.compute_gradients(loss, var_list, gate_gradients, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step, name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> Pairs:
        """Returns (gradient, variable) pairs, by default for every trainable variable.

        `loss` is a tensor in a graph, or a function of no arguments that computes one.
        """
        variables = None if var_list is None else flat_variables(nest.flatten(var_list))
        if callable(loss):
            with GradientTape() as tape:
                tape.watch(variables or [])
                value = loss()
            variables = list(tape.watched_variables()) if variables is None else variables
            return list(zip(tape.gradient(value, variables, grad_loss), variables))
        if context.executing_eagerly():
            raise RuntimeError("in eager execution, the loss must be a function that computes it")
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(f"{gate_gradients!r} is not GATE_NONE, GATE_OP or GATE_GRAPH")
        from tenon._graph.gradients import gradients

        if variables is None:
            variables = list(loss.graph.get_collection("trainable_variables"))
        if not variables:
            raise ValueError("there are no variables to optimize")
        for each in (loss, *variables):
            if not (each.dtype.is_floating or each.dtype.is_complex):
                raise ValueError(f"{each.name} is {each.dtype.name}, so it cannot be optimized")
        return list(zip(gradients(loss, variables, grad_loss), variables))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Any:
        """Changes the variables, and then adds 1 to `global_step`. In a graph, returns that op."""
        graph = context.current_graph()
        given = list(grads_and_vars)
        if not given:
            raise ValueError("no variables provided")
        if graph is not None and not graph.building_function:
            graph = getattr(given[0][1], "graph", graph)
        with context.graph_scope(graph):
            pairs = checked_pairs(given)
            variables = [variable for _, variable in pairs]
            self._create_slots(variables)
            with context.name_scope(name or self._name) as scope:
                self._prepare()
                # A reference variable has no snapshots, so no update may overtake a gradient.
                gate = [getattr(gradient, "values", gradient) for gradient, _ in pairs]
                with updates.after(*gate * any(isinstance(v, RefVariable) for v in variables)):
                    done = self._update(pairs, {"global_step": _step_reader(global_step)})
                result = self._finish(done, scope if global_step is None else "update")
                if global_step is not None:
                    with updates.after(result):
                        result = global_step.assign_add(1, name=scope, read_value=False)
        if graph is None:
            return None
        result = getattr(result, "op", result)
        graph.add_to_collection("train_op", result)
        return result

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """The slot of that name that goes with `var`, or None."""
        return self._find_slot(var, name)

    def variables(self) -> list[Variable]:
        """Its slots and other state in the present graph, in order of name."""
        graph = context.graph_outside_functions()
        found = [*self._extras.values(), *self._all_slots()]
        return sorted((each for each in found if _graph_of(each) is graph), key=lambda v: v.name)

    def _slot_label(self, name: str) -> str:
        if name in self._labels:
            return self._labels[name]
        # A graph would number them by itself, and eager checkpoints by name need the same.
        index = list(self._first_values).index(name) if name in self._first_values else 0
        return f"{self._name}_{index}" if index else self._name

    def _new_variable(self, value: Any, name: str, like: Variable | None) -> Variable:
        with context.init_scope(), context.name_scope(""):
            is_resource = not isinstance(like, RefVariable)
            return VariableV1(value, trainable=False, name=name, use_resource=is_resource)

    def _extra(self, name: str, first: Any = None, like: Variable | None = None) -> Variable:
        key = context.graph_outside_functions(), name
        if key not in self._extras:
            full_name = context.current_name_scope() + name
            self._extras[key] = self._new_variable(first, full_name, like)
            self._track_trackable(self._extras[key], name, overwrite=True)
        return self._extras[key]

    # What subclasses override.

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Makes the state that these variables need."""

    def _prepare(self) -> None:
        """Computes what all the updates of a step share."""

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_dense")

    def _resource_apply_dense(self, grad: Any, handle: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _resource_apply_dense")

    def _apply_sparse(self, grad: IndexedSlices, var: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_sparse")

    def _resource_apply_sparse(self, grad: Any, handle: Any, indices: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _resource_apply_sparse")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Any) -> Any:
        return self._apply_sparse(updates.summed(grad), var)

    def _resource_apply_sparse_duplicate_indices(self, grad: Any, handle: Any, indices: Any) -> Any:
        rows = updates.summed(IndexedSlices(grad, indices))
        return self._resource_apply_sparse(rows.values, handle, rows.indices)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        """In a graph, returns the operation that completes the step."""
        return updates.grouped(update_ops, name_scope)

    def _apply_one(self, variable: Variable, gradient: Any, values: updates.Values) -> Any:
        if isinstance(variable, RefVariable):
            if isinstance(gradient, IndexedSlices):
                return self._apply_sparse_duplicate_indices(gradient, variable)
            return self._apply_dense(gradient, variable)
        if isinstance(gradient, IndexedSlices):
            rows, indices = gradient.values, gradient.indices
            return self._resource_apply_sparse_duplicate_indices(rows, variable, indices)
        return self._resource_apply_dense(gradient, variable)

    # What subclasses call.

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        self._labels[slot_name] = op_name
        return self._slot(var, slot_name, val)

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._get_or_make_slot(var, None, slot_name, op_name)

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        def value() -> Any:
            return initializer(shape, dtype=dtype) if callable(initializer) else initializer

        return self._get_or_make_slot(var, value, slot_name, op_name)

    def _create_non_slot_variable(
        self, initial_value: Any, name: str, colocate_with: Variable
    ) -> Variable:
        return self._extra(name, initial_value, colocate_with)

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Variable | None:
        return self._extras.get((context.graph_outside_functions(), name))

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param


class RuledOptimizer(Optimizer):
    """An optimizer that follows a plan or a formula.

    Each setting may be a number, a tensor, or a function of no arguments that returns one.
    """

    def __init__(self, rule: updates.Plan | updates.Formula, name: str, **settings: Any) -> None:
        super().__init__(False, name)
        self._follow(rule)
        self._settings = settings
        self._is_overridden = any(
            getattr(type(self), hook) is not getattr(RuledOptimizer, hook)
            for hook in dir(Optimizer)
            if hook.startswith(("_apply_dense", "_apply_sparse", "_resource_apply"))
        )

    def _create_slots(self, var_list: list[Variable]) -> None:
        self._make_extras(var_list)
        self._make_slots(var_list)

    def _make_extras(self, variables: list[Variable]) -> None:
        """Makes the variables that the optimizer needs besides its slots."""

    def _apply_one(self, variable: Variable, gradient: Any, values: updates.Values) -> Any:
        if not self._is_overridden:
            return self._rule.apply(variable, gradient, values)
        self._values = values
        return super()._apply_one(variable, gradient, values)

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        return self._rule.apply(var, grad, self._values)

    def _resource_apply_dense(self, grad: Any, handle: Any) -> Any:
        return self._rule.apply(handle, grad, self._values)

    def _apply_sparse(self, grad: IndexedSlices, var: Any) -> Any:
        return self._rule.apply(var, grad, self._values)

    def _resource_apply_sparse(self, grad: Any, handle: Any, indices: Any) -> Any:
        return self._rule.apply(handle, IndexedSlices(grad, indices), self._values)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        with updates.after(*update_ops):
            return super()._finish([*update_ops, *self._advance()], name_scope)

    def _advance(self) -> list[Any]:
        """Runs after all updates."""
        return []

    def _scalar(self, name: str, dtype: dtypes.DType) -> Any:
        return self._converted(name, self._settings.get(name, 0.0), dtype)


def _graph_of(variable: Variable) -> Any:
    return None if hasattr(variable.handle, "_detach") else variable.handle.graph


def _step_reader(global_step: Variable | None) -> Callable[[], Any]:
    """Growing tables note the step of each update. Without a global step it is -1."""

    def read() -> Any:
        step = global_step
        if step is None:
            with context.init_scope():
                step = get_global_step()
        value = convert_to_tensor(-1 if step is None else step)
        return value if value.dtype is dtypes.int64 else raw_ops.Cast(x=value, DstT=dtypes.int64)

    return read
