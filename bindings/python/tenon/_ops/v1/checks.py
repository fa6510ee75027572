"""Assertions that can show other `data` when they fail, and the identity that prints."""

from typing import Any, Protocol

from tenon import raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import debugging
from tenon._ops.base import Name, TensorLike, described, either


class _Comparison(Protocol):
    def __call__(
        self,
        x: TensorLike,
        y: TensorLike,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: Name = None,
    ) -> Any: ...


class _SignCheck(Protocol):
    def __call__(
        self,
        x: TensorLike,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: Name = None,
    ) -> Any: ...


def _comparison(public_name: str, relation: str) -> _Comparison:
    def function(
        x: TensorLike,
        y: TensorLike,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: Name = None,
    ) -> Any:
        return debugging.check_relation(relation, x, y, message, summarize, name, data)

    doc = f"Asserts that `x {relation} y` for every pair of elements."
    return described(function, public_name, doc)


def _sign_check(public_name: str, relation: str) -> _SignCheck:
    def function(
        x: TensorLike,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: Name = None,
    ) -> Any:
        x = convert_to_tensor(x)
        return debugging.check_relation(relation, x, 0, message, summarize, name, data)

    return described(function, public_name, f"Asserts that `x {relation} 0` for every element.")


assert_equal = _comparison("assert_equal", "==")
assert_none_equal = _comparison("assert_none_equal", "!=")
assert_less = _comparison("assert_less", "<")
assert_less_equal = _comparison("assert_less_equal", "<=")
assert_greater = _comparison("assert_greater", ">")
assert_greater_equal = _comparison("assert_greater_equal", ">=")
assert_negative = _sign_check("assert_negative", "<")
assert_non_positive = _sign_check("assert_non_positive", "<=")
assert_positive = _sign_check("assert_positive", ">")
assert_non_negative = _sign_check("assert_non_negative", ">=")


def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: Name = None,
) -> Any:
    """`tenon.debugging.assert_near`, with the older arguments."""
    return debugging.assert_near(x, y, rtol, atol, message, summarize, name)


def assert_rank(
    x: TensorLike,
    rank: TensorLike,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: Name = None,
) -> Any:
    """`tenon.debugging.assert_rank`, with the older arguments."""
    return debugging.assert_rank(x, rank, message, name)


def assert_rank_at_least(
    x: TensorLike,
    rank: TensorLike,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: Name = None,
) -> Any:
    """`tenon.debugging.assert_rank_at_least`, with the older arguments."""
    return debugging.assert_rank_at_least(x, rank, message, name)


def assert_rank_in(
    x: TensorLike,
    ranks: TensorLike,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: Name = None,
) -> Any:
    """`tenon.debugging.assert_rank_in`, with the older arguments."""
    return debugging.assert_rank_in(x, ranks, message, name)


def assert_scalar(tensor: TensorLike, name: Name = None, message: Any = None) -> Tensor:
    """`tensor`, or ValueError unless it is known to be a scalar."""
    debugging.assert_scalar(tensor, message, name)
    return convert_to_tensor(tensor)


def verify_tensor_all_finite(
    t: TensorLike = None,
    msg: TensorLike = None,
    name: Name = None,
    x: TensorLike = None,
    message: Any = None,
) -> Tensor:
    """`tenon.debugging.assert_all_finite`, with the older arguments."""
    return debugging.assert_all_finite(
        either("x", x, "t", t), either("message", message, "msg", msg), name
    )


def Print(
    input_: TensorLike,
    data: Any,
    message: Any = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: Name = None,
) -> Tensor:
    """`input_`, which prints `data` to standard error whenever it is computed."""
    return raw_ops.Print(
        input=input_, data=data, message=message, first_n=first_n, summarize=summarize, name=name
    )
