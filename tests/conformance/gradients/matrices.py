"""Products, solvers, decompositions and Fourier transforms."""

import numpy as np
from harness import UNIMPLEMENTED, case, complex128, differentiated, float64, rand


def well_conditioned(shape, dtype):
    return rand(shape, dtype) + 6 * np.eye(shape[-1])


for t in (float64, complex128):
    for a in (False, True):
        for b in (False, True):
            case("MatMul", rand((3, 3), t), rand((3, 3), t), transpose_a=a, transpose_b=b)
            case("BatchMatMulV2", rand((2, 1, 3, 3), t), rand((4, 3, 3), t), adj_x=a, adj_y=b)
            case("BatchMatMulV2", rand((2, 4, 3, 3), t), rand((3, 3), t), adj_x=a, adj_y=b)
            matrix, rhs = well_conditioned((2, 1, 3, 3), t), rand((2, 3, 2), t)
            case("MatrixTriangularSolve", matrix, rhs, adjoint=a, lower=b)
        case("MatrixInverse", well_conditioned((2, 3, 3), t), adjoint=a)
        case("MatrixSolve", well_conditioned((2, 3, 3), t), rand((2, 3, 2), t), adjoint=a)
    for op in ("MatrixDeterminant", "LogMatrixDeterminant"):
        case(op, well_conditioned((2, 3, 3), t), numeric=True)

    @differentiated(name="Cholesky")
    def _(tf, run):
        x = run.feed(rand((2, 3, 3), t))
        return tf.linalg.cholesky(tf.matmul(x, x, adjoint_b=True) + np.eye(3)), x

    # The vectors are unique only up to phase, so the outputs are what does not depend on it.
    @differentiated(name="SelfAdjointEigV2")
    def _(tf, run):
        x = run.feed(rand((2, 3, 3), t))
        values, vectors = tf.linalg.eigh(x)
        return [values, tf.abs(vectors), tf.linalg.eigvalsh(x)], x

    for shape in [(3, 3), (2, 4, 2), (2, 4)]:
        # Numbers take over at the second order, which TensorFlow is slow to build.
        for numeric in (False, True):

            @differentiated(name="Qr", numeric=numeric, orders=1 + numeric)
            def _(tf, run):
                x = run.feed(rand(shape, t))
                q, r = tf.linalg.qr(x)
                return [tf.abs(q), q[..., :1] * r[..., :1, :]], x

            @differentiated(name="Svd", numeric=numeric, orders=1 + numeric)
            def _(tf, run):
                x = run.feed(rand(shape, t))
                s, u, v = tf.linalg.svd(x)
                return [s, tf.matmul(u, v, adjoint_b=True), tf.abs(u), tf.abs(v)], x

    case("Svd", rand((2, 4, 2), t), compute_uv=False, numeric=True)

    for shape in [(3, 3), (3, 2), (2, 3)]:

        @differentiated(name="full_matrices", numeric=True, orders=1)
        def _(tf, run):
            x = run.feed(rand(shape, t))
            matrix = tf.ensure_shape(x, shape)
            s, u, v = tf.linalg.svd(matrix, full_matrices=True)
            return [s, tf.abs(u), tf.abs(v), tf.abs(tf.linalg.qr(matrix, True).q)], x


for rank, suffix in enumerate(["", "2D", "3D"], 1):
    for op in ("FFT", "IFFT"):
        case(op + suffix, rand((2, 3, 2, 4), complex128))
    for lengths in ([2, 3, 4], [3, 2, 5]):
        signal, spectrum = rand((2, 3, 3, 5), float64), rand((2, 3, 3, 4), complex128)
        case(f"RFFT{suffix}", signal, lengths[-rank:], Tcomplex="complex128", numeric=True)
        case(f"IRFFT{suffix}", spectrum, lengths[-rank:], Treal="float64", numeric=True)

# Two extra columns can turn about each other, so they have no derivative.
for op in ("Qr", "Svd"):
    case(op, rand((4, 2), float64), full_matrices=True, numeric=True, error=UNIMPLEMENTED)
