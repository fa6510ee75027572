"""Diagonals, bands, solvers and decompositions."""

import numpy as np
from harness import (
    COMPLEXES,
    FLOATS,
    INDICES,
    NUMERIC,
    array,
    bool_,
    case,
    f32,
    float16,
    float32,
    i32,
    i64,
    inf,
    iota,
    nan,
    rand,
)

for t in [*NUMERIC, bool_]:
    case("MatrixDiagV3", rand((2, 2, 3), t), [0, 1], -1, -1, rand((), t))
    case("MatrixDiagPartV3", rand((2, 3, 4), t), [-1, 2], rand((), t))
    case("MatrixSetDiagV3", rand((2, 3, 4), t), rand((2, 2), t), -1)
    case("MatrixBandPart", rand((2, 3, 4), t), i64(1), i64(0))
for t in [float16, *FLOATS, *INDICES, *COMPLEXES]:
    case("Diag", rand((2, 3), t))
    case("DiagPart", rand((2, 3, 2, 3), t))
for shape in [(), (0,), (3,), (2, 2), (2, 3), (0, 0), (2, 3, 2)]:
    for op in ["Diag", "DiagPart", "MatrixDiag", "MatrixDiagPart"]:
        case(op, rand(shape))
    case("MatrixSetDiag", rand(shape), rand((2,)))
    case("MatrixBandPart", rand(shape), 0, -1)
for lower, upper in [(-1, -1), (-1, 0), (0, 0), (5, 3), (6, 0), (0, 4), (1, -7), ([0], 0)]:
    case("MatrixBandPart", iota((2, 5, 3)), i32(lower), i32(upper))

for align in ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]:
    case("MatrixDiagV3", rand((2, 5, 3)), [-2, 2], 3, 4, 9.0, align=align)
    case("MatrixDiagPartV3", rand((2, 3, 4)), [-2, 3], 9.0, align=align)
    case("MatrixSetDiagV3", rand((2, 4, 3)), rand((2, 6, 3)), [-3, 2], align=align)
case("MatrixDiagV2", rand((5, 3)), [-2, 2], -1, -1, 9.0)
case("MatrixDiagPartV2", rand((3, 4)), [-2, 3], 9.0)
case("MatrixSetDiagV2", rand((4, 3)), rand((6, 3)), [-3, 2])
for k in [0, 1, [-2], [1, 1], [1, 2], [-2, -1], [1, 0], 4, -3, [0, 1, 2], [[0]]]:
    case("MatrixDiagV3", rand((2, 2)), i32(k), -1, -1, 9.0)
    case("MatrixDiagPartV3", rand((3, 4)), i32(k), 9.0)
    case("MatrixSetDiagV3", rand((3, 4)), rand((3,)), i32(k))
for rows, columns in [(2, 5), (5, 3), (-1, 6), (4, -1), (1, 3), (4, 4)]:
    case("MatrixDiagV3", rand((2,)), 1, rows, columns, 9.0)


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def well_conditioned(x):
    return x + (3 * x.shape[-1] * np.eye(x.shape[-1])).astype(x.dtype)


def svd_product(s, u, v):
    """Singular vectors are unique only up to phase, so compare what they multiply to."""
    count = s.shape[-1]
    product = (u[..., :count] * s[..., None, :]) @ adjoint(v[..., :count])
    return s, product, adjoint(u) @ u, adjoint(v) @ v


def eigen_product(e, v):
    return e, (v * e[..., None, :]) @ adjoint(v), adjoint(v) @ v


def first_and_shapes(first, *unused):
    """TensorFlow leaves unused outputs uninitialised."""
    return [first, *map(np.zeros_like, unused)]


for t in FLOATS + COMPLEXES:
    # TensorFlow decomposes in the dtype itself, so its error grows with the matrix.
    close = (
        {"rtol": 1e-4, "atol": 1e-4}
        if t in (float32, COMPLEXES[0])
        else {"rtol": 1e-10, "atol": 1e-10}
    )
    for shape in [(1, 1), (2, 3, 4, 4), (20, 20), (64, 64), (0, 3, 3), (2, 0, 0)]:
        x = well_conditioned(rand(shape, t))
        rhs = rand((*shape[:-1], 2), t)
        case("Cholesky", well_conditioned(x + adjoint(x)) + np.triu(x, 1), **close)
        case("MatrixDeterminant", x / array(max(shape[-1], 1), t), **close)
        case("LogMatrixDeterminant", rand(shape, t), **close)
        case("SelfAdjointEigV2", rand(shape, t), post=eigen_product, **close)
        case("SelfAdjointEigV2", rand(shape, t), compute_v=False, post=first_and_shapes, **close)
        for flag in [False, True]:
            case("MatrixInverse", x, adjoint=flag, **close)
            case("MatrixSolve", x[..., ::-1, :], rhs, adjoint=flag, **close)
            for lower in [False, True]:
                case("MatrixTriangularSolve", x, rhs, lower=lower, adjoint=flag, **close)
    for shape in [(1, 1), (2, 3, 5), (2, 5, 3), (60, 50), (0, 2, 3)]:
        for full in [False, True]:
            case("Qr", rand(shape, t), full_matrices=full, **close)
            case("Svd", rand(shape, t), full_matrices=full, post=svd_product, **close)
        case("Svd", rand(shape, t), compute_uv=False, post=first_and_shapes, **close)
case("MatrixInverse", array([[2, 1], [1, 3]], float16))
case("Svd", f32([[1, 2], [3, 4], [5, 7]]))
case("MatrixTriangularSolve", well_conditioned(rand((2, 1, 3, 3))), rand((4, 3, 2)))
case("MatrixTriangularSolve", well_conditioned(rand((3, 3))), rand((2, 3, 1)))
for shapes in [
    ((2, 3, 3), (3, 3, 1)),
    ((3, 3), (2, 1)),
    ((3, 2), (3, 1)),
    ((3, 3), (3,)),
    ((3, 3), (3, 0)),
]:
    case("MatrixSolve", *map(rand, shapes))
    case("MatrixTriangularSolve", *map(rand, shapes))
for x in [
    [[1, 2], [2, 4]],
    [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
    [[0, 0], [0, 0]],
    [[1, 0], [0, -1]],
    [[1, 2, 3], [4, 5, 6]],
    [1, 2],
    [[nan, 0], [0, 1]],
]:
    for op in ["MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant"]:
        case(op, f32(x))
    case("Cholesky", f32(x), post=np.tril)  # On failure TensorFlow leaves the rest uninitialised.
    case("MatrixSolve", f32(x), f32([[1], [2]]))
    case("MatrixTriangularSolve", f32(x), f32([[1], [2]]))
for bad in [nan, inf, -inf]:
    case("LogMatrixDeterminant", f32([[bad, 0], [0, 1]]))
    case("MatrixInverse", f32([[1, 0], [0, bad]]))
    case("Svd", f32([[bad, 1], [1, 2]]), compute_uv=False, post=first_and_shapes)
    case("SelfAdjointEigV2", f32([[bad, 1], [1, 2]]), compute_v=False, post=first_and_shapes)
for op in ["Qr", "Svd", "SelfAdjointEigV2"]:
    case(op, rand((3,)))
for shape in [(3, 0), (0, 3)]:
    case("Qr", rand(shape))
    case("Svd", rand(shape), full_matrices=True)
