"""The optimizers that variables follow with ordinary ops, and growing tables with a fused one."""

from typing import Any

from tenon import raw_ops
from tenon._train.updates import Formula, Values

_GRADIENT = "grad indices global_step"


def _sqrt(x: Any) -> Any:
    return raw_ops.Sqrt(x=x)


def _shrunk(x: Any, by: Any) -> Any:
    return raw_ops.Sign(x=x) * raw_ops.Relu(features=abs(x) - by)


def adadelta() -> Formula:
    def compute(values: Values, grad: Any, var: Any, squares: Any, changes: Any) -> tuple[Any, ...]:
        rho, epsilon = values("rho"), values("epsilon")
        squares = squares * rho + grad * grad * (1 - rho)
        change = _sqrt(changes + epsilon) / _sqrt(squares + epsilon) * grad
        changes = changes * rho + change * change * (1 - rho)
        return var - change * values("learning_rate"), squares, changes

    slots = {"accum": 0.0, "accum_update": 0.0}
    return Formula(slots, compute, "Adadelta", f"learning_rate rho epsilon {_GRADIENT}")


def _proximal(values: Values, grad: Any, var: Any, rate: Any) -> Any:
    return _shrunk(var - grad * rate, rate * values("l1")) / (1 + rate * values("l2"))


def proximal_gradient_descent() -> Formula:
    def compute(values: Values, grad: Any, var: Any) -> tuple[Any, ...]:
        return (_proximal(values, grad, var, values("learning_rate")),)

    return Formula({}, compute, "ProximalGradientDescent", f"learning_rate l1 l2 {_GRADIENT}")


def proximal_adagrad(initial: float) -> Formula:
    def compute(values: Values, grad: Any, var: Any, squares: Any) -> tuple[Any, ...]:
        squares += grad * grad
        return _proximal(values, grad, var, values("learning_rate") / _sqrt(squares)), squares

    inputs = f"learning_rate l1 l2 {_GRADIENT}"
    return Formula({"accumulator": initial}, compute, "ProximalAdagrad", inputs)


def adagrad_da(initial: float) -> Formula:
    def compute(values: Values, grad: Any, var: Any, total: Any, squares: Any) -> tuple[Any, ...]:
        total, squares = total + grad, squares + grad * grad
        rate, steps = values("learning_rate"), raw_ops.Cast(x=values("steps"), DstT=grad.dtype)
        divisor = values("l2") * steps * rate + _sqrt(squares)
        return -rate * _shrunk(total, values("l1") * steps) / divisor, total, squares

    slots = {"gradient_accumulator": 0.0, "gradient_squared_accumulator": initial}
    return Formula(slots, compute, "AdagradDA", "learning_rate l1 l2 steps grad indices")


def adagrad_decay(initial: float) -> Formula:
    def compute(values: Values, grad: Any, var: Any, squares: Any, done: Any) -> tuple[Any, ...]:
        periods = raw_ops.Cast(x=values("global_step") // values("period"), DstT=grad.dtype)
        periods = raw_ops.Maximum(x=periods, y=done)
        decayed = squares * values("decay_rate") ** (periods - done)
        decayed = raw_ops.Maximum(x=decayed, y=values("baseline"))
        squares = raw_ops.SelectV2(condition=periods > done, t=decayed, e=squares) + grad * grad
        return var - grad * values("learning_rate") / _sqrt(squares), squares, periods

    slots = {"accumulator": initial, "accumulator_decay_power": 0.0}
    inputs = "learning_rate period decay_rate baseline global_step grad indices"
    return Formula(slots, compute, "AdagradDecay", inputs)


def adam_async(as_rmsprop: bool) -> Formula:
    """Each variable has its own powers of beta, which `values` gives as variables."""

    def compute(values: Values, grad: Any, var: Any, m: Any, v: Any) -> tuple[Any, ...]:
        rate, beta1, epsilon = values("learning_rate"), values("beta1"), values("epsilon")
        v += (grad * grad - v) * (1 - values("beta2"))
        if as_rmsprop and values("is_sparse"):
            m = m * beta1 + grad * rate / _sqrt(v + epsilon)
            return var - m, m, v
        m += (grad - m) * (1 - beta1)
        rate *= _sqrt(1 - values("beta2_power")) / (1 - values("beta1_power"))
        return var - m * rate / (_sqrt(v) + epsilon), m, v

    inputs = f"beta1_handle beta2_handle learning_rate beta1 beta2 epsilon {_GRADIENT}"
    attr = "apply_sparse_rmsprop" if as_rmsprop else None
    return Formula({"m": 0.0, "v": 0.0}, compute, "AdamAsync", inputs, attr)
