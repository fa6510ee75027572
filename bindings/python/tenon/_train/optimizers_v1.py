"""The optimizers of `compat.v1.train`. A sparse gradient changes only its rows, except in Adam."""

from collections.abc import Mapping
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.variable import Variable
from tenon._train import formulas, updates
from tenon._train.optimizer_v1 import RuledOptimizer
from tenon._train.updates import Plan


def _positive(name: str, value: float) -> float:
    if value <= 0:
        raise ValueError(f"{name} must be positive, but is {value}")
    return value


class GradientDescentOptimizer(RuledOptimizer):
    """Subtracts the gradient times the rate."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(Plan(updates.SGD, v1=True), name, learning_rate=learning_rate)


class MomentumOptimizer(RuledOptimizer):
    """Follows a decaying sum of gradients."""

    _SLOT_NAMES: Mapping[str, str] = {"velocity": "momentum"}

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        plan = Plan(updates.MOMENTUM, v1=True, nesterov=use_nesterov)
        super().__init__(plan, name, learning_rate=learning_rate, momentum=momentum)


class AdagradOptimizer(RuledOptimizer):
    """Divides each element's step by the root of its summed squared gradients."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        first = _positive("initial_accumulator_value", initial_accumulator_value)
        plan = Plan(updates.ADAGRAD, v1=True, initial_accumulator=first)
        super().__init__(plan, name, learning_rate=learning_rate)


class RMSPropOptimizer(RuledOptimizer):
    """Divides each element's step by the root of its recent mean squared gradient."""

    _SLOT_NAMES: Mapping[str, str] = {"velocity": "momentum"}

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        plan = Plan(updates.RMSPROP, v1=True, centered=centered)
        super().__init__(
            plan, name, learning_rate=learning_rate, rho=decay, momentum=momentum, epsilon=epsilon
        )
        # Checkpoints number the slots in this order.
        self._first_values = {"rms": self._first_values["rms"], **self._first_values}


class FtrlOptimizer(RuledOptimizer):
    """Follows the regularised leader, which with L1 gives exact zeros."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: Any = None,
    ) -> None:
        settings = ftrl_settings(
            learning_rate_power,
            initial_accumulator_value,
            l1_regularization_strength,
            l2_regularization_strength,
            l2_shrinkage_regularization_strength,
        )
        plan = Plan(updates.FTRL, v1=True, initial_accumulator=initial_accumulator_value)
        beta = 0.0 if beta is None else beta
        super().__init__(plan, name, learning_rate=learning_rate, beta=beta, **settings)
        labels = {"accum": accum_name, "linear": linear_name}
        self._labels = {slot: label for slot, label in labels.items() if label}
        if accum_name:
            self._labels.setdefault("linear", name)


def ftrl_settings(
    power: float, initial: float, l1: float, l2: float, shrinkage: float
) -> dict[str, float]:
    if power > 0:
        raise ValueError(f"learning_rate_power must not be positive, but is {power}")
    if min(initial, l1, l2, shrinkage) < 0:
        raise ValueError("the initial accumulator and the regularization must not be negative")
    return {"learning_rate_power": power, "l1": l1, "l2": l2, "l2_shrinkage": shrinkage}


class AdamOptimizer(RuledOptimizer):
    """Follows the gradient's recent mean, divided by the root of its recent mean square.

    In a growing table, only the rows that have a gradient change.
    """

    _PLAN = Plan(updates.ADAM, v1=True)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "Adam",
        use_own_namescope_for_non_slot_vars: bool = False,
    ) -> None:
        super().__init__(
            self._PLAN, name, learning_rate=learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon
        )
        self._power_prefix = f"{name}/" if use_own_namescope_for_non_slot_vars else ""

    def _get_beta_accumulators(self) -> tuple[Variable, ...]:
        return tuple(self._extra(f"{self._power_prefix}{beta}_power") for beta in _BETAS)

    def _make_extras(self, variables: list[Variable]) -> None:
        like = min(variables, key=lambda variable: variable.name)
        for beta in _BETAS:
            first = lambda: updates.as_scalar(self._settings[beta], dtypes.float32)  # noqa: E731
            self._extra(f"{self._power_prefix}{beta}_power", first, like)

    def _scalar(self, name: str, dtype: dtypes.DType) -> Any:
        if name.endswith("_power"):
            return updates.as_scalar(self._extra(self._power_prefix + name), dtype)
        return super()._scalar(name, dtype)

    def _advance(self) -> list[Any]:
        return [
            power.assign(power * self._scalar(beta, dtypes.float32), read_value=False)
            for beta, power in zip(_BETAS, self._get_beta_accumulators())
        ]


_BETAS = ("beta1", "beta2")


class AdamWOptimizer(AdamOptimizer):
    """Adam that first takes `weight_decay` times itself off each variable, whatever the rate."""

    _PLAN = Plan(updates.ADAMW, v1=True, decays=True)

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)
        self._settings["weight_decay"] = weight_decay

    def _scalar(self, name: str, dtype: dtypes.DType) -> Any:
        value = super()._scalar(name, dtype)
        if name != "weight_decay":
            return value
        # The plan multiplies it by the rate.
        return raw_ops.DivNoNan(x=value, y=self._scalar("learning_rate", dtype))


class AdamAsyncOptimizer(RuledOptimizer):
    """Adam in which each variable counts its own steps, and a sparse step changes only its rows.

    With `apply_sparse_rmsprop`, sparse steps are RMSProp's, with `beta1` as the momentum.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        apply_sparse_rmsprop: bool = False,
        name: str = "AdamAsync",
    ) -> None:
        rule = formulas.adam_async(apply_sparse_rmsprop)
        super().__init__(
            rule, name, learning_rate=learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon
        )
        self._powers: dict[int, list[Variable]] = {}

    def _make_extras(self, variables: list[Variable]) -> None:
        for variable in variables:
            if id(variable) not in self._powers:
                stem = f"{variable._shared_name}/{self._name}/{len(self._powers)}"
                self._powers[id(variable)] = [
                    self._extra(
                        f"{stem}/{beta}_power",
                        lambda: updates.as_scalar(self._settings[beta], variable.dtype.base_dtype),
                    )
                    for beta in _BETAS
                ]

    def _apply_one(self, variable: Variable, gradient: Any, values: updates.Values) -> Any:
        powers = self._powers[id(variable)]
        own: dict[str, Any] = {"is_sparse": isinstance(gradient, IndexedSlices)}
        for beta, power in zip(_BETAS, powers):
            own.update({f"{beta}_power": power, f"{beta}_handle": power.handle})
        op = self._rule.apply(variable, gradient, lambda x: own[x] if x in own else values(x))
        if updates.is_table(variable):
            return op
        with updates.after(op):
            return updates.grouped([p.assign(p * values(beta)) for beta, p in zip(_BETAS, powers)])


class AdadeltaOptimizer(RuledOptimizer):
    """Scales each element's step by the ratio of its recent steps to its recent gradients."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        rule = formulas.adadelta()
        super().__init__(rule, name, learning_rate=learning_rate, rho=rho, epsilon=epsilon)


class ProximalGradientDescentOptimizer(RuledOptimizer):
    """Gradient descent, after which L1 and L2 regularization shrink the variable."""

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        rule = formulas.proximal_gradient_descent()
        super().__init__(rule, name, learning_rate=learning_rate, l1=l1, l2=l2)


class ProximalAdagradOptimizer(RuledOptimizer):
    """Adagrad, after which L1 and L2 regularization shrink the variable."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        first = _positive("initial_accumulator_value", initial_accumulator_value)
        rule = formulas.proximal_adagrad(first)
        super().__init__(rule, name, learning_rate=learning_rate, l1=l1, l2=l2)


class AdagradDAOptimizer(RuledOptimizer):
    """Adagrad by dual averaging: a variable follows from the sum of all its gradients."""

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        first = initial_gradient_squared_accumulator_value
        rule = formulas.adagrad_da(_positive("initial_gradient_squared_accumulator_value", first))
        super().__init__(rule, name, learning_rate=learning_rate, l1=l1, l2=l2)
        self._global_step = global_step

    def _scalar(self, name: str, dtype: dtypes.DType) -> Any:
        if name == "steps":
            return updates.as_scalar(self._global_step, dtypes.int64) + 1
        return super()._scalar(name, dtype)


class AdagradDecayOptimizer(RuledOptimizer):
    """Adagrad whose sums shrink by `accumulator_decay_rate` every `accumulator_decay_step` steps.

    They never go below their first value, so a model that trains for good keeps learning.
    """

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_accumulator_value: float = 0.1,
        accumulator_decay_step: int = 100000,
        accumulator_decay_rate: float = 0.9,
        use_locking: bool = False,
        name: str = "AdagradDecay",
    ) -> None:
        first = _positive("initial_accumulator_value", initial_accumulator_value)
        if not 0 < accumulator_decay_rate < 1:
            raise ValueError(f"accumulator_decay_rate is {accumulator_decay_rate}, not in (0, 1)")
        super().__init__(
            formulas.adagrad_decay(first),
            name,
            learning_rate=learning_rate,
            decay_rate=accumulator_decay_rate,
            baseline=first,
            period=_positive("accumulator_decay_step", accumulator_decay_step),
        )
        self._global_step = global_step

    def _apply_one(self, variable: Variable, gradient: Any, values: updates.Values) -> Any:
        def with_steps(name: str) -> Any:
            if name == "global_step":
                return updates.as_scalar(self._global_step, dtypes.int64)
            if name == "period":
                return updates.as_scalar(self._settings[name], dtypes.int64)
            return values(name)

        return self._rule.apply(variable, gradient, with_steps)
