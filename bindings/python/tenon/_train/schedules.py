"""Learning rates that follow from the number of steps made."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.tensor import Tensor
from tenon._train.updates import as_scalar


class LearningRateSchedule:
    """Called with the step, it returns the rate. Subclasses define `__call__`."""

    def __call__(self, step: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(step)")

    def get_config(self) -> dict[str, Any]:
        """The arguments that make another like it."""
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """A schedule made from what `get_config` gave."""
        return cls(**config)


def _real(value: Any) -> Any:
    return as_scalar(value, dtypes.float32)


def _periods(step: Any, length: Any, whole: bool) -> Any:
    periods = _real(step) / _real(length)
    return raw_ops.Floor(x=periods) if whole else periods


@dataclasses.dataclass
class ExponentialDecay(LearningRateSchedule):
    """Shrinks by `decay_rate` every `decay_steps`: smoothly, or with `staircase` at once."""

    initial_learning_rate: Any
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False
    name: str = "ExponentialDecay"

    def __call__(self, step: Any) -> Any:
        periods = _periods(step, self.decay_steps, self.staircase)
        return _real(self.initial_learning_rate) * _real(self.decay_rate) ** periods


@dataclasses.dataclass
class InverseTimeDecay(LearningRateSchedule):
    """The first rate, divided by `1 + decay_rate * step / decay_steps`."""

    initial_learning_rate: Any
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False
    name: str = "InverseTimeDecay"

    def __call__(self, step: Any) -> Any:
        periods = _periods(step, self.decay_steps, self.staircase)
        return _real(self.initial_learning_rate) / (1 + _real(self.decay_rate) * periods)


@dataclasses.dataclass
class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including step `boundaries[i]`, and the last value after all."""

    boundaries: Sequence[Any]
    values: Sequence[Any]
    name: str = "PiecewiseConstant"

    def __post_init__(self) -> None:
        if len(self.values) != len(self.boundaries) + 1:
            raise ValueError("there must be one value more than there are boundaries")

    def __call__(self, step: Any) -> Any:
        rate, now = _real(self.values[0]), as_scalar(step, dtypes.float64)
        for boundary, value in zip(self.boundaries, self.values[1:]):
            is_past = now > as_scalar(boundary, dtypes.float64)
            rate = raw_ops.SelectV2(condition=is_past, t=_real(value), e=rate)
        return rate


@dataclasses.dataclass
class PolynomialDecay(LearningRateSchedule):
    """Falls to `end_learning_rate` over `decay_steps`; with `cycle`, over each multiple of them."""

    initial_learning_rate: Any
    decay_steps: Any
    end_learning_rate: Any = 0.0001
    power: Any = 1.0
    cycle: bool = False
    name: str = "PolynomialDecay"

    def __call__(self, step: Any) -> Any:
        done = _periods(step, self.decay_steps, False)
        if self.cycle:
            done /= raw_ops.Maximum(x=raw_ops.Ceil(x=done), y=1.0)
        left = (1 - raw_ops.Minimum(x=done, y=1.0)) ** _real(self.power)
        end = _real(self.end_learning_rate)
        return end + (_real(self.initial_learning_rate) - end) * left


@dataclasses.dataclass
class CosineDecay(LearningRateSchedule):
    """Falls along half a cosine to `alpha` times its peak, after any rise to `warmup_target`."""

    initial_learning_rate: Any
    decay_steps: Any
    alpha: Any = 0.0
    name: str = "CosineDecay"
    warmup_target: Any = None
    warmup_steps: Any = 0

    def __call__(self, step: Any) -> Any:
        first, now = _real(self.initial_learning_rate), _real(step)
        if self.warmup_target is None:
            return first * self._fraction(now)
        peak, warmup = _real(self.warmup_target), _real(self.warmup_steps)
        rising = first + (peak - first) * raw_ops.DivNoNan(x=now, y=warmup)
        falling = peak * self._fraction(now - warmup)
        return raw_ops.SelectV2(condition=now < warmup, t=rising, e=falling)

    def _fraction(self, now: Any) -> Any:
        done = raw_ops.Minimum(x=now / _real(self.decay_steps), y=1.0)
        return (1 - self.alpha) * (1 + raw_ops.Cos(x=math.pi * done)) / 2 + self.alpha


def _at(schedule: Callable[[Any], Any], step: Any) -> Any:
    """The rate at `step` in a graph. Eagerly, a function that gives it whenever it is called."""
    if step is None:
        raise ValueError("a decaying rate needs the global step")
    return (lambda: schedule(step)) if context.executing_eagerly() else schedule(step)


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """`ExponentialDecay` at the global step."""
    return _at(ExponentialDecay(learning_rate, decay_steps, decay_rate, staircase), global_step)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """`InverseTimeDecay` at the global step."""
    return _at(InverseTimeDecay(learning_rate, decay_steps, decay_rate, staircase), global_step)


def piecewise_constant(x: Any, boundaries: Any, values: Any, name: str | None = None) -> Any:
    """`PiecewiseConstantDecay` at step `x`."""
    return _at(PiecewiseConstantDecay(boundaries, values), x)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Any:
    """`PolynomialDecay` at the global step."""
    schedule = PolynomialDecay(learning_rate, decay_steps, end_learning_rate, power, cycle)
    return _at(schedule, global_step)


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """`CosineDecay` at the global step."""
    return _at(CosineDecay(learning_rate, decay_steps, alpha), global_step)
