"""What every optimizer does: keeping slots, and applying a list of gradients."""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.tensor import Tensor
from tenon._core.trackable import Trackable
from tenon._core.variable import Variable
from tenon._train import updates

Pairs = list[tuple[Any, Variable]]


def flat_variables(variables: Iterable[Any]) -> list[Variable]:
    """The variables, with the parts in place of any that is partitioned."""
    flat: list[Variable] = []
    for each in variables:
        flat += [each] if isinstance(each, Variable) else flat_variables(each)
    return flat


def checked_pairs(grads_and_vars: Iterable[tuple[Any, Any]]) -> Pairs:
    """Those that have a gradient. Raises before any update if one does not fit its variable."""
    pairs, names = [], []
    for gradient, variable in grads_and_vars:
        if not isinstance(variable, Variable):
            raise TypeError(f"an optimizer changes variables, not {type(variable).__name__}")
        if gradient is None:
            names.append(variable.name)
            continue
        dtype, shape = variable.dtype.base_dtype, variable.shape
        if isinstance(gradient, IndexedSlices):
            values = convert_to_tensor(gradient.values, dtype)
            gradient = IndexedSlices(values, gradient.indices, gradient.dense_shape)
            fits = values.shape[1:].is_compatible_with(
                shape if updates.is_table(variable) else shape[1:]
            )
        elif updates.is_table(variable):
            raise ValueError(f"the gradient of the table {variable.name} must be IndexedSlices")
        else:
            values = gradient = convert_to_tensor(gradient, dtype)
            fits = values.shape.is_compatible_with(shape)
        if not fits:
            raise ValueError(f"{variable.name} has shape {shape}, but its gradient {values.shape}")
        pairs.append((gradient, variable))
    if not pairs:
        raise ValueError(f"no gradients provided for any variable: {names}")
    return pairs


class SlotKeeper(Trackable):
    """The base of optimizers. A slot is a variable that goes with a trained one."""

    # What checkpoints and `get_slot` call the rule's slots, where that differs.
    _SLOT_NAMES: Mapping[str, str] = {}

    def __init__(self, rule: updates.Plan | updates.Formula | None) -> None:
        # By the id of the trained variable, which the entry keeps alive.
        self._slots: dict[int, tuple[Variable, dict[str, Variable]]] = {}
        self._first_values: dict[str, float] = {}
        self._constants: dict[tuple[str, dtypes.DType], tuple[float, Tensor]] = {}
        if rule is not None:
            self._follow(rule)

    def _follow(self, rule: updates.Plan | updates.Formula) -> None:
        self._rule = rule
        self._first_values = {
            self._SLOT_NAMES.get(name, name): value for name, value in rule.slots.items()
        }

    def get_slot_names(self) -> list[str]:
        """The names of the slots that it has made."""
        return sorted({name for _, slots in self._slots.values() for name in slots})

    def _find_slot(self, variable: Variable, name: str) -> Variable | None:
        return self._slots.get(id(variable), (None, {}))[1].get(name)

    def _slot_label(self, name: str) -> str:
        """What follows the variable's name in its slot's."""
        raise NotImplementedError

    def _new_variable(self, value: Any, name: str, like: Variable | None) -> Variable:
        with context.init_scope(), context.name_scope(""):
            return Variable(value, trainable=False, name=name)

    def _slot(self, variable: Variable, name: str, initial: Any = None) -> Variable:
        """The slot of that name, which is made if need be."""
        slots = self._slots.setdefault(id(variable), (variable, {}))[1]
        if name not in slots:
            slots[name] = self._make_slot(variable, name, initial)
        return slots[name]

    def _make_slot(self, variable: Any, name: str, initial: Any) -> Variable:
        label, first = self._slot_label(name), self._first_values.get(name, 0.0)
        if updates.is_table(variable):
            table: Variable = variable._claim_slot(weakref.ref(self), label, first)
            return table

        def value() -> Tensor:
            dims = variable.shape
            if not dims.is_fully_defined():
                dims = raw_ops.Shape(input=variable.initialized_value())
            fill = convert_to_tensor(first, variable.dtype.base_dtype)
            return raw_ops.Fill(dims=convert_to_tensor(dims, dtypes.int32), value=fill)

        with context.init_scope():
            initial = value if initial is None else initial
            slot = self._new_variable(initial, f"{variable._shared_name}/{label}", variable)
        if (part := variable._save_slice_info) is not None:
            suffix = slot._shared_name.removeprefix(variable._shared_name)
            slot._save_slice_info = type(part)(
                **{**vars(part), "full_name": part.full_name + suffix}
            )
        return slot

    def _slot_variables(self) -> Iterator[tuple[Variable, str, Variable]]:
        """Each variable, slot name and slot. A growing table checkpoints its own slots."""
        for variable, slots in self._slots.values():
            if not updates.is_table(variable):
                yield from ((variable, name, slot) for name, slot in slots.items())

    def _slot_to_restore(self, variable: Variable, name: str) -> Variable | None:
        return self._slot(variable, name) if name in self._first_values else None

    def _all_slots(self) -> list[Variable]:
        return [slot for _, slots in self._slots.values() for slot in slots.values()]

    def _make_slots(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            for name in self._first_values:
                self._slot(variable, name)

    def _scalar(self, name: str, dtype: dtypes.DType) -> Any:
        """The value that the rule knows as `name`, during this step."""
        raise NotImplementedError

    def _converted(self, name: str, value: Any, dtype: dtypes.DType) -> Tensor:
        """`value` as a tensor. Eagerly, a number is converted again only when it changes."""
        if not isinstance(value, int | float) or not context.executing_eagerly():
            return updates.as_scalar(value, dtype)
        known = self._constants.get((name, dtype))
        if known is None or known[0] != value:
            known = self._constants[name, dtype] = value, updates.as_scalar(value, dtype)
        return known[1]

    def _update(self, pairs: Pairs, given: Mapping[str, Any]) -> list[Any]:
        """Changes each variable. In a graph, returns the operations that do."""
        scalars: dict[tuple[str, dtypes.DType], Any] = {}

        def values(name: str) -> Any:
            plain, _, wants_variable = name.partition(" ")
            if plain in self._rule.slots:
                slot = slots[self._SLOT_NAMES.get(plain, plain)]
                return slot if wants_variable else updates.operand(slot)
            if name == "rows":
                rows = variable.shape[0] if variable.shape.rank else None
                return raw_ops.Shape(input=variable)[0] if rows is None else rows
            if name in given:
                return given[name]() if callable(given[name]) else given[name]
            key = name, variable.dtype.base_dtype
            if key not in scalars:
                scalars[key] = self._scalar(*key)
            return scalars[key]

        done = []
        for gradient, variable in pairs:
            slots = self._slots.get(id(variable), (None, {}))[1]
            op = self._apply_one(variable, gradient, values)
            if variable.constraint is not None:
                with updates.after(op):
                    op = _constrain(variable, gradient)
            done.append(op)
        return done

    def _apply_one(self, variable: Variable, gradient: Any, values: updates.Values) -> Any:
        return self._rule.apply(variable, gradient, values)


def _constrain(variable: Any, gradient: Any) -> Any:
    if not updates.is_table(variable):
        return variable.assign(variable.constraint(variable), read_value=False)
    return variable._constrain(gradient.indices)
