"""Optimizers for tapes, with Keras's arguments and arithmetic."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from tenon import dtypes, raw_ops
from tenon._core import nest, tape as tapes
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.variable import Variable
from tenon._train import formulas, updates
from tenon._train.optimizers_v1 import ftrl_settings
from tenon._train.slots import Pairs, SlotKeeper, checked_pairs, flat_variables
from tenon._train.updates import Plan

# Keras takes these, and Tenon only if they ask for nothing.
_UNSUPPORTED = (
    "use_ema ema_overwrite_frequency loss_scale_factor gradient_accumulation_steps".split()
)


class Optimizer(SlotKeeper):
    """The base of optimizers for tapes. All take these arguments.

    Args:
        learning_rate: A number, a schedule, or a function of no arguments.
        weight_decay: Each step first takes this much, times the rate, off each variable.
        clipnorm: The most that each gradient's L2 norm may be.
        clipvalue: The most that any element of a gradient may be, either way.
        global_clipnorm: The most that the L2 norm of all gradients together may be.
    """

    # Checkpoints hold these settings too, under these names, as those of Keras 2 do.
    _STORED: Mapping[str, str] = {}

    def __init__(
        self,
        rule: Plan | updates.Formula,
        arguments: dict[str, Any],
        settings: dict[str, Any],
    ) -> None:
        extra = arguments.pop("kwargs")
        extra.pop("ema_momentum", None)
        if unknown := set(extra) - set(_UNSUPPORTED):
            raise ValueError(f"{type(self).__name__} has no argument {min(unknown)!r}")
        if asked := [name for name, value in extra.items() if value]:
            raise NotImplementedError(f"optimizers do not support {asked[0]!r}")
        self._config = {k: v for k, v in arguments.items() if k not in ("self", "__class__")}
        self.name = arguments["name"] or type(self).__name__
        self.weight_decay = arguments["weight_decay"]
        self.clipnorm, self.clipvalue = arguments["clipnorm"], arguments["clipvalue"]
        self.global_clipnorm = arguments["global_clipnorm"]
        if sum(x is not None for x in (self.clipnorm, self.clipvalue, self.global_clipnorm)) > 1:
            raise ValueError("give at most one of clipnorm, clipvalue and global_clipnorm")
        if self.weight_decay and not isinstance(rule, Plan):
            raise NotImplementedError(f"{type(self).__name__} does not support weight_decay")
        super().__init__(rule)
        self._undecayed_rule = rule
        if self.weight_decay and isinstance(rule, Plan):
            self._rule = dataclasses.replace(rule, decays=True)
        self._excluded: tuple[set[int], list[str]] = set(), []
        self._settings = settings

        self.iterations = self._state("iter", 0, dtypes.int64)
        rate = arguments["learning_rate"]
        is_fixed = not callable(rate) and not isinstance(rate, Variable)
        self._rate: Any = self._state("learning_rate", rate, dtypes.float32) if is_fixed else rate
        for stored, name in {"decay": "decay", **self._STORED}.items():
            self._state(stored, settings.get(name, 0.0), dtypes.float32)

    def _state(self, name: str, value: Any, dtype: dtypes.DType) -> Variable:
        first = lambda: updates.as_scalar(value, dtype)  # noqa: E731
        variable = self._new_variable(first, f"{self.name}/{name}", None)
        self._track_trackable(variable, name)
        return variable

    @property
    def learning_rate(self) -> Any:
        """A variable, or with a schedule, the rate of the next step."""
        if hasattr(self._rate, "get_config"):
            return self._rate(self.iterations)
        return self._rate() if callable(self._rate) else self._rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value):
            self._rate = value
        elif isinstance(self._rate, Variable):
            self._rate.assign(value)
        else:
            raise TypeError("the rate follows a schedule or a function, so it cannot be set")

    @property
    def variables(self) -> list[Variable]:
        """The step count, the rate if that is a variable, and the slots."""
        rate = [self._rate] if isinstance(self._rate, Variable) else []
        return [self.iterations, *rate, *self._all_slots()]

    def get_slot(self, var: Variable, slot_name: str) -> Variable:
        """The slot of that name that goes with `var`. KeyError if there is none."""
        if (slot := self._find_slot(var, slot_name)) is None:
            raise KeyError(f"{var.name} has no slot {slot_name!r}")
        return slot

    def get_config(self) -> dict[str, Any]:
        """The arguments that make another like it."""
        rate = float(self._rate) if isinstance(self._rate, Variable) else self._rate
        return {**self._config, "name": self.name, "learning_rate": rate}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """An optimizer made from what `get_config` gave."""
        return cls(**config)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Any] = (), var_names: Iterable[str] = ()
    ) -> None:
        """Spares these variables, and those whose names contain one of these patterns."""
        self._excluded = {id(each) for each in flat_variables(var_list or ())}, [*(var_names or ())]

    def build(self, variables: Iterable[Any]) -> None:
        """Makes the slots now, rather than at the first step."""
        self._make_slots(flat_variables(variables))

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Any]], name: str | None = None
    ) -> Any:
        """Makes one step, and returns the step count. Variables whose gradient is None stay."""
        pairs = self._clipped(checked_pairs(grads_and_vars))
        self._make_slots(variable for _, variable in pairs)
        with tapes.stop_recording():
            done = self._update(pairs, {"global_step": self.iterations.value})
            with updates.after(*done):
                return self.iterations.assign_add(1)

    def apply(self, grads: Iterable[Any], trainable_variables: Iterable[Any] | None = None) -> None:
        """`apply_gradients` on two lists. The default variables are those given to `build`."""
        if trainable_variables is None:
            trainable_variables = [variable for variable, _ in self._slots.values()]
        self.apply_gradients(zip(grads, flat_variables(trainable_variables), strict=True))

    def minimize(self, loss: Any, var_list: Any, tape: tapes.GradientTape | None = None) -> Any:
        """Makes one step on a function that computes the loss, or on a loss that `tape` saw."""
        if callable(loss):
            with tapes.GradientTape() if tape is None else tape as tape:
                if not callable(var_list):
                    tape.watch(flat_variables(nest.flatten(var_list)))
                loss = loss()
        elif tape is None:
            raise ValueError("a loss that is a tensor needs the tape that recorded it")
        variables = flat_variables(nest.flatten(var_list() if callable(var_list) else var_list))
        return self.apply_gradients(zip(tape.gradient(loss, variables), variables))

    def _make_slots(self, variables: Iterable[Variable]) -> None:
        variables = list(variables)
        for variable in variables:
            self._slots.setdefault(id(variable), (variable, {}))
        super()._make_slots(variables)

    def _slot_label(self, name: str) -> str:
        return f"{self.name}/{name}"

    def _scalar(self, name: str, dtype: dtypes.DType) -> Any:
        if name == "learning_rate":
            return updates.as_scalar(self.learning_rate, dtype)
        if name == "step":
            return raw_ops.Cast(x=self.iterations + 1, DstT=dtype)
        if name in ("beta1_power", "beta2_power"):
            return self._scalar(name[:5], dtype) ** self._scalar("step", dtype)
        value = self.weight_decay if name == "weight_decay" else self._settings.get(name, 0.0)
        return self._converted(name, value, dtype)

    def _apply_one(self, variable: Variable, gradient: Any, values: updates.Values) -> Any:
        ids, patterns = self._excluded
        is_spared = id(variable) in ids or any(re.search(p, variable.name) for p in patterns)
        return (self._undecayed_rule if is_spared else self._rule).apply(variable, gradient, values)

    def _clipped(self, pairs: Pairs) -> Pairs:
        if self.clipvalue is None and self.clipnorm is None and self.global_clipnorm is None:
            return pairs
        from tenon._ops import clipping

        pairs = [(v._without_refused(g) if hasattr(v, "gen_ids") else g, v) for g, v in pairs]  # type: ignore[attr-defined]
        whole = [updates.summed(g) if isinstance(g, IndexedSlices) else g for g, _ in pairs]
        values = [convert_to_tensor(getattr(g, "values", g)) for g in whole]
        if self.clipvalue is not None:
            values = [clipping.clip_by_value(x, -self.clipvalue, self.clipvalue) for x in values]
        elif self.clipnorm is not None:
            values = [clipping.clip_by_norm(x, self.clipnorm) for x in values]
        else:
            values = clipping.clip_by_global_norm(values, self.global_clipnorm)[0]
        clipped: Pairs = []
        for x, summed, (given, variable) in zip(values, whole, pairs):
            if updates.is_table(variable):
                clipped.append((updates.with_repeats(x, given), variable))
            elif isinstance(summed, IndexedSlices):
                clipped.append((IndexedSlices(x, summed.indices, summed.dense_shape), variable))
            else:
                clipped.append((x, variable))
        return clipped


class SGD(Optimizer):
    """Gradient descent, with momentum if that is not 0."""

    _SLOT_NAMES: Mapping[str, str] = {"velocity": "momentum"}
    _STORED: Mapping[str, str] = {"momentum": "momentum"}

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be in [0, 1], but is {momentum}")
        plan = Plan(updates.MOMENTUM, nesterov=nesterov) if momentum else Plan(updates.SGD)
        super().__init__(plan, arguments, {"momentum": momentum})


class Adagrad(Optimizer):
    """Divides each element's step by the root of its summed squared gradients."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-07,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        if initial_accumulator_value < 0:
            raise ValueError("initial_accumulator_value must not be negative")
        plan = Plan(updates.ADAGRAD, initial_accumulator=initial_accumulator_value, epsilon=epsilon)
        super().__init__(plan, arguments, {})


class RMSprop(Optimizer):
    """Divides each element's step by the root of its recent mean squared gradient."""

    _SLOT_NAMES: Mapping[str, str] = {"velocity": "momentum"}
    _STORED: Mapping[str, str] = {"momentum": "momentum", "rho": "rho"}

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-07,
        centered: bool = False,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        settings = {"rho": rho, "momentum": momentum, "epsilon": epsilon}
        super().__init__(Plan(updates.RMSPROP, centered=centered), arguments, settings)


class Ftrl(Optimizer):
    """Follows the regularised leader, which with L1 gives exact zeros."""

    _SLOT_NAMES: Mapping[str, str] = {"accum": "accumulator"}
    _STORED: Mapping[str, str] = {
        "beta": "beta",
        "l1_regularization_strength": "l1",
        "l2_regularization_strength": "l2",
        "learning_rate_power": "learning_rate_power",
    }

    def __init__(
        self,
        learning_rate: Any = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float = 0.0,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        settings = ftrl_settings(
            learning_rate_power,
            initial_accumulator_value,
            l1_regularization_strength,
            l2_regularization_strength,
            l2_shrinkage_regularization_strength,
        )
        plan = Plan(updates.FTRL, initial_accumulator=initial_accumulator_value)
        super().__init__(plan, arguments, {**settings, "beta": beta})


class Adam(Optimizer):
    """Follows the gradient's recent mean, divided by the root of its recent mean square.

    In a growing table, only the rows that have a gradient change.
    """

    _STORED: Mapping[str, str] = {"beta_1": "beta1", "beta_2": "beta2"}

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-07,
        amsgrad: bool = False,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        settings = {"beta1": beta_1, "beta2": beta_2, "epsilon": epsilon}
        super().__init__(Plan(updates.ADAM, amsgrad=amsgrad), arguments, settings)


class AdamW(Adam):
    """Adam with weight decay."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-07,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        if weight_decay is None:
            raise ValueError("weight_decay must be a number")
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, weight_decay, **kwargs)


class Adadelta(Optimizer):
    """Scales each element's step by the ratio of its recent steps to its recent gradients."""

    _SLOT_NAMES: Mapping[str, str] = {"accum": "accum_grad", "accum_update": "accum_var"}
    _STORED: Mapping[str, str] = {"rho": "rho"}

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.95,
        epsilon: float = 1e-07,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(formulas.adadelta(), dict(locals()), {"rho": rho, "epsilon": epsilon})
