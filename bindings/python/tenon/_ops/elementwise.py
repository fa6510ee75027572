"""Functions that are one op applied to each element."""

from typing import Any, Protocol

from tenon import raw_ops
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops.base import Name, TensorLike, described

# Types that hold their elements in `values`. A set, since this is asked on every eager call.
RAGGED_TYPES: set[type] = set()


class Unary(Protocol):
    def __call__(self, x: TensorLike, name: Name = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: Name = None) -> Tensor: ...


def _unary(public_name: str, op_type: str, doc: str, keeps_zero: bool = False) -> Unary:
    def function(x: TensorLike, name: Name = None) -> Any:
        kind = type(x)
        if kind in RAGGED_TYPES or (keeps_zero and kind is SparseTensor):
            return x.with_values(function(x.values, name))
        return getattr(raw_ops, op_type)(x=x, name=name)

    return described(function, public_name, doc)


def _binary(public_name: str, op_type: str, doc: str) -> Binary:
    def function(x: TensorLike, y: TensorLike, name: Name = None) -> Any:
        if type(x) in RAGGED_TYPES:
            return x._combine(function, x, y)
        if type(y) in RAGGED_TYPES:
            return y._combine(function, x, y)
        return getattr(raw_ops, op_type)(x=x, y=y, name=name)

    return described(function, public_name, doc)


acos = _unary("acos", "Acos", "The inverse cosine of each element.")
acosh = _unary("acosh", "Acosh", "The inverse hyperbolic cosine of each element.")
asin = _unary("asin", "Asin", "The inverse sine of each element.", True)
asinh = _unary("asinh", "Asinh", "The inverse hyperbolic sine of each element.", True)
atan = _unary("atan", "Atan", "The inverse tangent of each element.", True)
atanh = _unary("atanh", "Atanh", "The inverse hyperbolic tangent of each element.", True)
bessel_i0 = _unary("bessel_i0", "BesselI0", "The modified Bessel function of order 0.")
bessel_i0e = _unary("bessel_i0e", "BesselI0e", "`bessel_i0(x) * exp(-abs(x))`.")
bessel_i1 = _unary("bessel_i1", "BesselI1", "The modified Bessel function of order 1.")
bessel_i1e = _unary("bessel_i1e", "BesselI1e", "`bessel_i1(x) * exp(-abs(x))`.")
ceil = _unary("ceil", "Ceil", "Rounds each element up.", True)
cos = _unary("cos", "Cos", "The cosine of each element.")
cosh = _unary("cosh", "Cosh", "The hyperbolic cosine of each element.")
digamma = _unary("digamma", "Digamma", "The derivative of `lgamma`.")
erf = _unary("erf", "Erf", "The error function.", True)
erfc = _unary("erfc", "Erfc", "`1 - erf(x)`, accurate for large `x`.")
erfinv = _unary("erfinv", "Erfinv", "The inverse of `erf`.", True)
exp = _unary("exp", "Exp", "e to the power of each element.")
expm1 = _unary("expm1", "Expm1", "`exp(x) - 1`, accurate near zero.", True)
floor = _unary("floor", "Floor", "Rounds each element down.", True)
invert = _unary("invert", "Invert", "Flips every bit.")
is_finite = _unary("is_finite", "IsFinite", "Which elements are neither infinite nor NaN.")
is_inf = _unary("is_inf", "IsInf", "Which elements are infinite.", True)
is_nan = _unary("is_nan", "IsNan", "Which elements are NaN.", True)
lgamma = _unary("lgamma", "Lgamma", "The logarithm of the gamma function's magnitude.")
log = _unary("log", "Log", "The natural logarithm of each element.")
log1p = _unary("log1p", "Log1p", "`log(1 + x)`, accurate near zero.", True)
logical_not = _unary("logical_not", "LogicalNot", "Negates each boolean.")
ndtri = _unary("ndtri", "Ndtri", "The quantile function of the standard normal distribution.")
negative = _unary("negative", "Neg", "`-x`.", True)
reciprocal = _unary("reciprocal", "Reciprocal", "`1 / x`.")
rint = _unary("rint", "Rint", "Rounds floats to the nearest integer, and halves to even.", True)
rsqrt = _unary("rsqrt", "Rsqrt", "`1 / sqrt(x)`.")
sigmoid = _unary("sigmoid", "Sigmoid", "`1 / (1 + exp(-x))`.")
sign = _unary("sign", "Sign", "-1, 0 or 1 for reals, and `x / abs(x)` for complex numbers.", True)
sin = _unary("sin", "Sin", "The sine of each element.", True)
sinh = _unary("sinh", "Sinh", "The hyperbolic sine of each element.", True)
sqrt = _unary("sqrt", "Sqrt", "The square root of each element.", True)
square = _unary("square", "Square", "`x * x`.", True)
tan = _unary("tan", "Tan", "The tangent of each element.", True)
tanh = _unary("tanh", "Tanh", "The hyperbolic tangent of each element.", True)

bitwise_and = _binary("bitwise_and", "BitwiseAnd", "The bits set in both `x` and `y`.")
bitwise_or = _binary("bitwise_or", "BitwiseOr", "The bits set in `x` or `y`.")
bitwise_xor = _binary("bitwise_xor", "BitwiseXor", "The bits set in just one of `x` and `y`.")
equal = _binary("equal", "Equal", "`x == y` for each pair of elements.")
floor_div = _binary("floor_div", "FloorDiv", "`x / y`, rounded down.")
floormod = _binary("floormod", "FloorMod", "The remainder of `x // y`, with the sign of `y`.")
greater = _binary("greater", "Greater", "`x > y` for each pair of elements.")
greater_equal = _binary("greater_equal", "GreaterEqual", "`x >= y` for each pair of elements.")
left_shift = _binary("left_shift", "LeftShift", "`x << y`.")
less = _binary("less", "Less", "`x < y` for each pair of elements.")
less_equal = _binary("less_equal", "LessEqual", "`x <= y` for each pair of elements.")
logical_and = _binary("logical_and", "LogicalAnd", "Where both `x` and `y` are true.")
logical_or = _binary("logical_or", "LogicalOr", "Where `x` or `y` is true.")
maximum = _binary("maximum", "Maximum", "The larger of each pair of elements.")
minimum = _binary("minimum", "Minimum", "The smaller of each pair of elements.")
multiply = _binary("multiply", "Mul", "`x * y`.")
not_equal = _binary("not_equal", "NotEqual", "`x != y` for each pair of elements.")
realdiv = _binary("realdiv", "RealDiv", "`x / y` for floats and complex numbers.")
right_shift = _binary("right_shift", "RightShift", "`x >> y`, keeping the sign.")
squared_difference = _binary("squared_difference", "SquaredDifference", "`abs(x - y) ** 2`.")
subtract = _binary("subtract", "Sub", "`x - y`.")
truncatediv = _binary("truncatediv", "TruncateDiv", "`x / y`, rounded towards zero.")
truncatemod = _binary("truncatemod", "TruncateMod", "The remainder with the sign of `x`.")
xdivy = _binary("xdivy", "Xdivy", "`x / y`, or 0 where `x` is 0.")
xlog1py = _binary("xlog1py", "Xlog1py", "`x * log1p(y)`, or 0 where `x` is 0.")
xlogy = _binary("xlogy", "Xlogy", "`x * log(y)`, or 0 where `x` is 0.")


def atan2(y: TensorLike, x: TensorLike, name: Name = None) -> Tensor:
    """The angle of each point (x, y), in [-pi, pi]."""
    return raw_ops.Atan2(y=y, x=x, name=name)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: Name = None) -> Tensor:
    """The regularised incomplete beta function."""
    return raw_ops.Betainc(a=a, b=b, x=x, name=name)


def igamma(a: TensorLike, x: TensorLike, name: Name = None) -> Tensor:
    """The lower regularised incomplete gamma function."""
    return raw_ops.Igamma(a=a, x=x, name=name)


def igammac(a: TensorLike, x: TensorLike, name: Name = None) -> Tensor:
    """The upper regularised incomplete gamma function."""
    return raw_ops.Igammac(a=a, x=x, name=name)


def nextafter(x1: TensorLike, x2: TensorLike, name: Name = None) -> Tensor:
    """The float next to `x1` in the direction of `x2`."""
    return raw_ops.NextAfter(x1=x1, x2=x2, name=name)


def polygamma(a: TensorLike, x: TensorLike, name: Name = None) -> Tensor:
    """The `a`-th derivative of `digamma`."""
    return raw_ops.Polygamma(a=a, x=x, name=name)


def zeta(x: TensorLike, q: TensorLike, name: Name = None) -> Tensor:
    """The Hurwitz zeta function."""
    return raw_ops.Zeta(x=x, q=q, name=name)
