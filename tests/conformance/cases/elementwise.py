"""Elementwise math: every op on every dtype, special values, broadcasting and casts."""

import itertools

import numpy as np
from harness import (
    ALL,
    COMPLEXES,
    FLOATS,
    HALVES,
    INDICES,
    INTEGERS,
    INVALID_ARGUMENT,
    NUMERIC,
    REALS,
    SIGNED,
    SPECIALS,
    array,
    bool_,
    case,
    complex64,
    complex128,
    f32,
    f64,
    float16,
    float32,
    float64,
    i32,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    qint8,
    rand,
    string,
    strings,
    uint8,
    uint16,
)

REAL_FLOATS = FLOATS + HALVES
INEXACT = REAL_FLOATS + COMPLEXES
LONG = (37,)  # Whole vectors and a remainder, at every vector width.
EXTREMES = [*SPECIALS, 1e-30, -1e-30, 0.5, -1.5, 2.5, 20, -20, 88.5, 100, -100, 1e30, -1e30]

UNARY = {
    "Abs": REAL_FLOATS + SIGNED,
    "Neg Sign": INEXACT + SIGNED,
    "Square": NUMERIC,
    "Round": REAL_FLOATS,
    "Rint Erfinv Ndtri": FLOATS,
    "Relu Relu6": REALS,
    "Floor Ceil Erf Erfc IsNan IsInf IsFinite LeakyRelu Elu Selu Softplus Softsign": REAL_FLOATS,
    "Lgamma Digamma BesselI0 BesselI1 BesselI0e BesselI1e": [*FLOATS, float16],
    "Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Asin Acos Atan": INEXACT,
    "Sinh Cosh Tanh Asinh Acosh Atanh": INEXACT,
    "Invert PopulationCount": INTEGERS,
    "LogicalNot": [bool_],
    "Conj": COMPLEXES,
}
for names, dtypes in UNARY.items():
    for op in names.split():
        for t in dtypes:
            case(op, rand(LONG, t))
        if float32 in dtypes:
            case(op, f32(EXTREMES))
            case(op, f64(SPECIALS))
for shape in [(), (0, 3), (2, 1, 3, 1, 2, 2), (300, 301)]:
    case("Exp", rand(shape))
case("Sin", rand((99,), float32, -5000, 5000))
case("Cos", rand((99,), float32, -4000, 4000))
case("LeakyRelu", rand(LONG), alpha=-1.5)
case("LeakyRelu", rand(LONG, float64), alpha=3.0)
for t in INDICES:  # TensorFlow's kernel gives zeros by mistake; its Python function skips the op.
    case("Round", rand(LONG, t), reference=lambda tf, x: tf.round(x))
case("Abs", i32([-(2**31)]))
case("Sign", array([0, 3 + 4j], complex64))
case("Expm1", array([1e-9 + 1e-9j], complex64), atol=0)
case("Log1p", array([1e-9 + 1e-9j], complex64), atol=0)
case(
    "Log1p",
    array([1e-4j], complex64),
    reference=lambda tf, z: np.log1p(z.astype(complex)).astype(z.dtype),
    atol=0,
)
case("ComplexAbs", array([complex(np.inf, np.nan), 3e38 + 1e38j, 1e-30j], complex64), atol=0)
for op in ["Real", "Imag", "Angle", "ComplexAbs"]:
    case(op, rand(LONG, complex64))
    case(op, rand((2, 3), complex128), Tout="float64")
case("Complex", rand((2, 1)), rand((3,)))
case("Complex", rand(LONG, float64), rand((), float64), Tout="complex128")


def nonzero(x):
    return np.where(x == 0, np.ones_like(x), x)


BINARY = {
    "AddV2 Sub Mul Div": NUMERIC,
    "Add": [*INEXACT, *SIGNED, uint8, string],
    "RealDiv DivNoNan MulNoNan Xdivy Xlogy Xlog1py": INEXACT,
    "FloorDiv TruncateDiv FloorMod Maximum Minimum Less LessEqual Greater GreaterEqual": REALS,
    "Mod TruncateMod": FLOATS + INDICES,
    "SquaredDifference": INEXACT + INDICES,
    "Pow": INEXACT,
    "Atan2": REAL_FLOATS,
    "NextAfter": FLOATS,
    "Equal NotEqual": ALL,
    "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift": INTEGERS,
    "LogicalAnd LogicalOr": [bool_],
}
LEFT, RIGHT = f32(list(itertools.product(SPECIALS, repeat=2))).T.copy()
for names, dtypes in BINARY.items():
    for op in names.split():
        for t in dtypes:
            y = rand((19,), t)
            case(op, rand((2, 19), t), nonzero(y) if t in INTEGERS else y)
        if float32 in dtypes:
            case(op, LEFT, RIGHT)
            case(op, f64(LEFT), f64(RIGHT))
for op in ["Div", "FloorDiv", "TruncateDiv", "FloorMod", "Mod", "TruncateMod"]:
    case(op, i32([7, -7, 7, -7, 6, 0]), i32([2, 2, -2, -2, -3, -5]))
    # TensorFlow calls this an internal error in the two truncating ops, by oversight.
    case(op, i32([1, 2]), i32([1, 0]), error=INVALID_ARGUMENT if "Truncate" in op else None)
    case(op, i32([-(2**31)]), i32([-1]))
for t in SIGNED:
    case("Pow", rand(LONG, t), rand(LONG, t, 0, 12))
case("Pow", i32([2]), i32([-1]))
for exponent in [2, 3, 0.5, -1, 0, 1.7]:
    case("Pow", rand(LONG), f32(exponent))
    case("Pow", rand(LONG, float32, 0.1, 9), f32(exponent))
case("LeftShift", array([1, 1, 1], int8), array([-1, 7, 9], int8))
case("Equal", strings(["a", "b" * 40]), strings([["a"], ["b" * 40]]))
case("NotEqual", rand((40, 50), string, 0, 3), strings(""))
case("Add", rand((40, 1, 3), string), rand((30, 1), string))
case("Equal", array([1, 2], qint8), array([1, 3], qint8))
for op in ["Equal", "NotEqual"]:
    case(op, rand((2,)), rand((3,)))
    case(op, rand((2,)), rand((3,)), incompatible_shape_error=False)
    case(op, rand((2, 1), int32), rand((3,), int32), incompatible_shape_error=False)
for t in FLOATS:
    case(
        "ApproximateEqual",
        array([1, 1, inf, nan], t),
        array([1.5, 1.6, inf, nan], t),
        tolerance=0.5,
    )
case("ApproximateEqual", rand((2,)), rand((1,)))

for op in ["Igamma", "Igammac", "IgammaGradA", "Zeta"]:
    for t in FLOATS:
        case(op, rand((2, 9), t, 1.1, 6), rand((9,), t, 0.1, 6))
for op in ["Igamma", "Igammac"]:
    case(op, f32([0, 0, 1, -1, 1, nan]), f32([0, 1, 0, 1, inf, 1]))
for t in FLOATS:
    case("Polygamma", array([[0], [1], [3], [1.5], [-1]], t), rand((5,), t, 0.5, 6))
    case("Betainc", rand((5,), t, 0.5, 4), rand((), t, 0.5, 4), rand((5,), t, 0, 1))
case("Betainc", rand((2,)), rand((3,)), rand((2,)))

GRADIENTS = {
    "ReciprocalGrad InvGrad SqrtGrad RsqrtGrad SigmoidGrad TanhGrad": INEXACT,
    "ReluGrad Relu6Grad": REALS,
    "LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad": REAL_FLOATS,
}
for names, dtypes in GRADIENTS.items():
    for op in names.split():
        for t in dtypes:
            case(op, rand(LONG, t), rand(LONG, t))
        case(op, LEFT, RIGHT)
        case(op, rand((2,)), rand((1,)))
case("Relu6Grad", f32([1, 1, 1]), f32([5.9, 6, 7]))
case("LeakyReluGrad", rand(LONG), rand(LONG), alpha=2.0)

# Broadcasting: chosen shapes around the tile's size, and then seeded ones.
for x, y in [
    ((), ()),
    ((0, 3), (3,)),
    ((0,), (1,)),
    ((2, 3), (2,)),
    ((0,), (2,)),
    ((50, 50, 3), (3,)),
    ((1500, 3), (1500, 1)),
    ((3, 2500), (3, 1)),
    ((5, 1100), (1100,)),
    ((70, 1, 4), (1, 90, 4)),
    ((300, 1), (1, 301)),
    ((3, 9, 9, 40), (3, 1, 1, 40)),
    ((), (100_003,)),
]:
    case("Sub", rand(x), rand(y))
shapes = np.random.default_rng(0)


def broadcast_operand(shape):
    kept = [dim if shapes.random() < 0.6 else 1 for dim in shape]
    return tuple(kept[shapes.integers(len(shape)) * (shapes.random() < 0.3) :])


for trial in range(90):
    full = [int(dim) for dim in shapes.choice([1, 2, 3, 5, 17, 70, 260], shapes.integers(1, 7))]
    while np.prod(full) > 40_000:
        full[np.argmax(full)] = 2
    t = [float32, float32, int64, complex128, uint8, uint16][trial % 6]
    x, y = rand(broadcast_operand(full), t), rand(broadcast_operand(full), t)
    if trial % 4 == 3 or t in (uint8, uint16):
        case(
            "SelectV2",
            rand(broadcast_operand(full[-5:]), bool_),
            x.reshape(-1)[0],
            y[(0,) * (y.ndim - 5)],
        )
    else:
        case("Sub", x, y)

for t in ALL:
    case("Select", rand(LONG, bool_), rand(LONG, t), rand(LONG, t))
    case("SelectV2", rand((2, 1), bool_), rand((3,), t), rand((), t))
for condition, values in [
    ((), (2, 3)),
    ((3,), (3, 2, 3)),
    ((2,), (3, 2)),
    ((1,), ()),
    ((1, 3), (2, 3)),
]:
    case("Select", rand(condition, bool_), rand(values), rand(values))
case("Select", rand((3,), bool_), rand((3, 2), string), rand((3, 2), string))
case("Select", True, rand((2,)), rand((3,)))
case("SelectV2", rand((2,), bool_), rand((3,)), rand((3,)))

for t in [*INEXACT, *SIGNED, uint8, uint16]:
    case("ClipByValue", rand(LONG, t), array(0, t), rand(LONG, t, 1, 3))
case("ClipByValue", f32(SPECIALS), f32(-0.5), f32(0.5))
case("ClipByValue", rand(LONG), f32(1), f32(-1))
case("ClipByValue", rand((2,)), f32([0]), f32(1))

for t in NUMERIC:
    case("AddN", [rand(LONG, t) for _ in range(3)])
    case("BiasAdd", rand((2, 3, 5), t), rand((5,), t))
    case("BiasAddGrad", rand((2, 3, 5), t))
case("AddN", [rand((2, 3))])
case("AddN", [rand((90, 100)) for _ in range(11)])
case("AddN", [rand((2,)), rand((1,))])
for shape in [(2, 3, 4), (2, 3, 5, 3), (2, 3, 2, 2, 2), (0, 3, 3), (40, 3, 30, 3)]:
    for data_format in ["NHWC", "NCHW"]:
        case("BiasAdd", rand(shape), rand((3,)), data_format=data_format)
        case("BiasAddGrad", rand(shape, float32, 0, 1), data_format=data_format)
case("BiasAdd", rand((3,)), rand((3,)))
case("BiasAdd", rand((2, 3)), rand((1,)))
case("BiasAddV1", rand((2, 3)), rand((3,)))
case("BiasAddGrad", rand((3,)))

for t in REALS:
    case("Cross", rand((2, 2, 3), t), rand((2, 2, 3), t))
case("Cross", rand((2,)), rand((2,)))
case("Cross", rand((3,)), rand((1, 3)))
for op in ["CheckNumerics", "CheckNumericsV2"]:
    for t in REAL_FLOATS:
        case(op, rand((2, 3), t), message="fine")
        case(op, array([1, inf], t), message="infinite")
    case(op, f32([nan]), message="not a number")

for source, target in itertools.product([*NUMERIC, bool_], repeat=2):
    case("Cast", rand((19,), source, 0, 100), DstT=str(target))
for target in [int8, int16, int32, int64, bool_, float16]:
    case("Cast", f32([-1.5, -0.5, 100.9]), DstT=str(target))
    case("Cast", array([-1, 300, -70000, 2**40], int64), DstT=str(target))
case("Cast", f32([nan, inf, -inf, 3e9]), DstT="int32")
case("Cast", f64([1e19, 3e9]), DstT="uint64")
for source, target in itertools.product([float32, float64], [*HALVES, float32]):
    case("Cast", rand(LONG, source), DstT=str(target), Truncate=True, rtol=0, atol=0)
case("Cast", rand(LONG, complex128), DstT="complex64", Truncate=True, rtol=0, atol=0)
case("Cast", rand((700,), float16), DstT="complex128")
case("Cast", strings(["a"]), DstT="string")
case("Cast", f32([1]), DstT="string")
