"""Element-wise ops and reductions: smooth points, kinks, ties, zeros and broadcasts."""

from harness import NOT_FOUND, bool_, case, complex128, differentiated, f32, f64, float64, rand

ANYWHERE = "Neg Square Exp Expm1 Sin Cos Tan Sinh Cosh Asinh Atan"
for t in (float64, complex128):
    for op in ANYWHERE.split():
        case(op, rand((2, 3), t))
    for op in "Log Log1p Sqrt Rsqrt Inv Reciprocal Asin Acos Atanh".split():
        case(op, rand((2, 3), t, 0.2, 0.8))
    case("Acosh", rand((2, 3), t, 1.2, 3))
for op in "Erf Erfc Lgamma Digamma BesselI0 BesselI0e BesselI1 BesselI1e Softplus Softsign".split():
    case(op, rand((2, 3), float64))
for op in ("Erfinv", "Ndtri"):
    case(op, rand((2, 3), float64, 0.1, 0.9))
for op in ("Real", "Imag", "Angle", "ComplexAbs"):
    case(op, rand((2, 3), complex128), Tout="float64")
case("Conj", rand((2, 3), complex128))
case("ComplexAbs", f64([0, 1]).astype(complex128), Tout="float64")
case("Complex", rand((2, 1), float64), rand((3,), float64), Tout="complex128")

KINKS = f32([-1, -0.0, 0, 1, 6, 7])
for op in "Abs Sign Relu Relu6 Elu Selu LeakyRelu Softsign Softplus Tanh Sigmoid".split():
    case(op, KINKS)
for op in "Sqrt Rsqrt Log Reciprocal BesselI0e BesselI1e".split():
    case(op, f32([0, 1, 4]))
case("BesselI0", f64([0, 1, -2]), numeric=True)
case("LeakyRelu", KINKS, alpha=-0.5)

BROADCASTS = [((2, 3), (3,)), ((2, 1), (1, 3)), ((), (2, 2)), ((1,), ()), ((0, 3), (1, 3))]
for op in "AddV2 Sub Mul RealDiv Maximum Pow SquaredDifference Atan2 Xlogy FloorMod".split():
    for a, b in BROADCASTS:
        case(op, rand(a, float64, 0.5, 2), rand(b, float64, 0.5, 2))
for op in "Add Sub Mul Div RealDiv DivNoNan Pow".split():
    case(op, rand((2, 3), complex128), rand((3,), complex128))
GRID = f32([[-2], [0], [1], [2]]), f32([-1, 0, 1, 2])
for op in "Maximum Minimum RealDiv DivNoNan MulNoNan Pow Xlogy Xlog1py Xdivy NextAfter".split():
    case(op, *GRID)
case("ClipByValue", KINKS, f32(0), f32(6))
case("ClipByValue", KINKS, f32([0] * 6), f32([1] * 6))
case("SelectV2", rand((2, 1), bool_), rand((3,)), rand(()))
case("Select", rand((2,), bool_), rand((2, 3)), rand((2, 3)))
for op in ("Igamma", "Igammac"):
    case(op, rand((2, 1), float64, 0.5, 3), rand((3,), float64, 0.5, 3))
case("Betainc", rand((), float64, 1, 3), rand((3,), float64, 1, 3), rand((3,), float64, 0.1, 0.9))
case("Polygamma", f64([[1], [2]]), rand((3,), float64, 0.5, 3))
case("Zeta", f64([[2], [3.5]]), rand((3,), float64, 0.5, 3))

TIES = f64([[[1, 3, 3], [0, 2, 3]], [[0, 0, 5], [1, 1, 1]]])
for op in "Sum Mean Max Min Prod EuclideanNorm".split():
    for axes in ([], 0, [-1], [2, 0], [0, 1, 2]):
        case(op, TIES, axes)
    case(op, TIES, [1], keep_dims=True)
    case(op, rand((0, 3)), [0])
    case(op, rand((0, 3)), [1])
for op in ("Sum", "Mean"):
    case(op, rand((2, 3, 2), complex128), [0, 2])
for op in ("Cumsum", "Cumprod", "CumulativeLogsumexp"):
    for exclusive in (False, True):
        case(op, TIES, -1, exclusive=exclusive, reverse=not exclusive)

# TensorFlow's complex gradients of these lack a conjugate, or keep an imaginary part that the
# output cannot have.
for op in "MulNoNan Xlogy Xlog1py Xdivy SquaredDifference".split():
    case(op, rand((2, 3), complex128), rand((2, 3), complex128), numeric=True)
case("Prod", rand((2, 3, 2), complex128), [0, 2], numeric=True)
case("Cumprod", rand((2, 3), complex128), 1, numeric=True)
case("EuclideanNorm", rand((2, 3), complex128), 1, numeric=True)

for op in ("Tanh", "Sigmoid", "Sqrt", "Rsqrt", "Reciprocal"):
    case(op, rand((2, 3), complex128, 0.5, 1), numeric=True, orders=3)
case("Softsign", rand((2, 3), float64), numeric=True, orders=3)
case("SoftsignGrad", rand((2, 3), float64), rand((2, 3), float64), numeric=True)
case("PreventGradient", rand(2), numeric=True, error=NOT_FOUND)
case("Snapshot", rand((2, 3), float64), numeric=True)
for op in ("Softmax", "LogSoftmax"):
    case(op, rand((2, 2, 3), float64))
case("SparseSoftmaxCrossEntropyWithLogits", rand((3, 4), float64), [1, 0, 3])


@differentiated(numeric=True, orders=3)
def cross_entropy(tf, run):
    logits, labels = run.feed(rand((3, 4), float64)), run.feed(f64([[0.1, 0.2, 0.3, 0.4]]))
    labels_summing_to_one = tf.nn.softmax(labels)
    outputs = tf.raw_ops.SoftmaxCrossEntropyWithLogits(
        features=logits, labels=labels_summing_to_one
    )
    return outputs.loss, [logits, labels]


@differentiated(orders=1)
def cross_entropy_of_any_labels(tf, run):
    logits, labels = run.feed(rand((3, 4))), run.feed(rand((3, 4)))
    outputs = tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels)
    return outputs.loss, [logits, labels]


@differentiated
def through_integers(tf, run):
    a, b = run.feed(rand(3)), run.feed(rand(3))
    return tf.cast(tf.cast(a, tf.int32), tf.float32) * b, [a, b]


@differentiated
def values_handed_on(tf, run):
    a, b = run.feed(rand((2, 3))), run.feed(rand((3,)))
    first, second, _ = tf.identity_n([a, b, tf.constant(1)])
    printed = tf.raw_ops.Print(input=tf.ensure_shape(first, [2, None]), data=[b], first_n=0)
    defaulted = tf.compat.v1.placeholder_with_default(second, [None])
    return printed * defaulted * tf.stop_gradient(a) + tf.floor(b), [a, b]
