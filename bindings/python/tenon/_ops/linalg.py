"""Linear algebra on batches of matrices."""

import math
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import arithmetic
from tenon._ops.array import squeeze, transpose
from tenon._ops.base import (
    Name,
    TensorLike,
    choose,
    convert_together,
    dim_of,
    join_shapes,
    loop,
    one_of,
    op_scope,
    rank_of,
    with_shape,
)
from tenon._ops.casting import cast, conj, real
from tenon._ops.creation import eye, range as range_tensor
from tenon._ops.products import matmul
from tenon._ops.reductions import reduce_max, reduce_sum


def matrix_transpose(
    a: TensorLike, name: Name = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Exchanges the last two axes."""
    with op_scope(name, "matrix_transpose"):
        a = convert_to_tensor(a)
        rank = rank_of(a)
        if not isinstance(rank, int):
            return transpose(
                a, join_shapes(range_tensor(rank - 2), [rank - 1, rank - 2]), conjugate
            )
        if rank < 2:
            raise ValueError(f"a must be a matrix or a batch of them, but has shape {a.shape}")
        return transpose(a, [*range(rank - 2), rank - 1, rank - 2], conjugate)


def adjoint(matrix: TensorLike, name: Name = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)


def band_part(
    input: TensorLike, num_lower: TensorLike, num_upper: TensorLike, name: Name = None
) -> Tensor:
    """Zeroes all but that many diagonals below and above the main one. -1 keeps a whole side."""
    return raw_ops.MatrixBandPart(input=input, num_lower=num_lower, num_upper=num_upper, name=name)


def _padding(value: TensorLike, like: Tensor) -> TensorLike:
    return bool(value) if like.dtype is dtypes.bool and isinstance(value, int) else value


def diag(
    diagonal: TensorLike,
    name: Name = "diag",
    k: TensorLike = 0,
    num_rows: TensorLike = -1,
    num_cols: TensorLike = -1,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with the given values on diagonal `k`, or on the band of diagonals `k`."""
    diagonal = convert_to_tensor(diagonal)
    return raw_ops.MatrixDiagV3(
        diagonal=diagonal,
        k=k,
        num_rows=num_rows,
        num_cols=num_cols,
        padding_value=_padding(padding_value, diagonal),
        align=align,
        name=name,
    )


def diag_part(
    input: TensorLike,
    name: Name = "diag_part",
    k: TensorLike = 0,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix, or the band of diagonals `k`."""
    input = convert_to_tensor(input)
    return raw_ops.MatrixDiagPartV3(
        input=input, k=k, padding_value=_padding(padding_value, input), align=align, name=name
    )


def set_diag(
    input: TensorLike,
    diagonal: TensorLike,
    name: Name = "set_diag",
    k: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The matrices with diagonal `k`, or the band of diagonals `k`, replaced."""
    return raw_ops.MatrixSetDiagV3(input=input, diagonal=diagonal, k=k, align=align, name=name)


def tensor_diag(diagonal: TensorLike, name: Name = None) -> Tensor:
    """A tensor of twice the rank, which is zero except where both halves of the index agree."""
    return raw_ops.Diag(diagonal=diagonal, name=name)


def tensor_diag_part(input: TensorLike, name: Name = None) -> Tensor:
    """Undoes `tensor_diag`."""
    return raw_ops.DiagPart(input=input, name=name)


def trace(x: TensorLike, name: Name = None) -> Tensor:
    """The sum of each matrix's diagonal."""
    with op_scope(name, "Trace") as name:
        return reduce_sum(diag_part(x), -1, name=name)


def cross(a: TensorLike, b: TensorLike, name: Name = None) -> Tensor:
    """The cross products of the three-element vectors along the last axis."""
    return raw_ops.Cross(a=a, b=b, name=name)


def cholesky(input: TensorLike, name: Name = None) -> Tensor:
    """The lower triangular L for which `L @ adjoint(L)` is each positive definite matrix."""
    return raw_ops.Cholesky(input=input, name=name)


def det(input: TensorLike, name: Name = None) -> Tensor:
    """The determinant of each matrix."""
    return raw_ops.MatrixDeterminant(input=input, name=name)


def slogdet(input: TensorLike, name: Name = None) -> Any:
    """The `sign` and `log_abs_determinant` of each matrix."""
    return raw_ops.LogMatrixDeterminant(input=input, name=name)


def logdet(matrix: TensorLike, name: Name = None) -> Tensor:
    """The logarithm of the determinant of each positive definite matrix."""
    with op_scope(name, "logdet"):
        return 2.0 * reduce_sum(raw_ops.Log(x=real(diag_part(cholesky(matrix)))), -1)


def inv(input: TensorLike, adjoint: bool = False, name: Name = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint."""
    return raw_ops.MatrixInverse(input=input, adjoint=adjoint, name=name)


def solve(matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: Name = None) -> Tensor:
    """The x for which `matrix @ x` is `rhs`."""
    return raw_ops.MatrixSolve(matrix=matrix, rhs=rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: Name = None,
) -> Tensor:
    """`solve` for triangular matrices. The other triangle is not read."""
    return raw_ops.MatrixTriangularSolve(
        matrix=matrix, rhs=rhs, lower=lower, adjoint=adjoint, name=name
    )


def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: Name = None) -> Tensor:
    """`solve`, given the matrices' `cholesky` factors."""
    with op_scope(name, "cholesky_solve"):
        return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def qr(input: TensorLike, full_matrices: bool = False, name: Name = None) -> Any:
    """The orthonormal `q` and upper triangular `r` whose product is each matrix."""
    return raw_ops.Qr(input=input, full_matrices=full_matrices, name=name)


def svd(
    tensor: TensorLike, full_matrices: bool = False, compute_uv: bool = True, name: Name = None
) -> Any:
    """The singular values, largest first, then the left and right singular vectors as columns."""
    s, u, v = raw_ops.Svd(
        input=tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name
    )
    return (real(s), u, v) if compute_uv else real(s)


def eigh(tensor: TensorLike, name: Name = None) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of each self-adjoint matrix, and its eigenvectors as columns."""
    values, vectors = raw_ops.SelfAdjointEigV2(input=tensor, compute_v=True, name=name)
    return values, vectors


def eigvalsh(tensor: TensorLike, name: Name = None) -> Tensor:
    """The ascending eigenvalues of each self-adjoint matrix."""
    values: Tensor = raw_ops.SelfAdjointEigV2(input=tensor, compute_v=False, name=name)[0]
    return values


def _epsilon(x: Tensor) -> float:
    return float(np.finfo(x.dtype.as_numpy_dtype).eps)


def _longer_side(a: Tensor, what: str) -> Tensor:
    if not a.dtype.is_floating:
        raise TypeError(f"{what} needs floats, not {a.dtype!r}")
    a.shape.with_rank_at_least(2)
    return cast(raw_ops.Maximum(x=dim_of(a, -1), y=dim_of(a, -2)), a.dtype)


def matrix_rank(
    a: TensorLike, tol: TensorLike = None, validate_args: bool = False, name: Name = None
) -> Tensor:
    """The number of singular values above `tol` in each matrix."""
    with op_scope(name, "matrix_rank"):
        a = convert_to_tensor(a, dtype_hint=dtypes.float32)
        side, values = _longer_side(a, "matrix_rank"), svd(a, compute_uv=False)
        if tol is None:
            tol = _epsilon(a) * side * reduce_max(values, -1, keepdims=True)
        return reduce_sum(cast(values > tol, dtypes.int32), -1)


def pinv(
    a: TensorLike, rcond: TensorLike = None, validate_args: bool = False, name: Name = None
) -> Tensor:
    """The pseudo-inverse, ignoring singular values below `rcond` times the largest."""
    with op_scope(name, "pinv"):
        a = convert_to_tensor(a)
        side = _longer_side(a, "pinv")
        rcond = 10 * _epsilon(a) * side if rcond is None else convert_to_tensor(rcond, a.dtype)
        values, u, v = svd(a)
        cutoff = rcond * reduce_max(values, -1)
        values = raw_ops.SelectV2(condition=values > cutoff[..., None], t=values, e=math.inf)
        return matmul(v / values[..., None, :], u, adjoint_b=True)


def lstsq(
    matrix: TensorLike,
    rhs: TensorLike,
    l2_regularizer: TensorLike = 0.0,
    fast: bool = True,
    name: Name = None,
) -> Tensor:
    """The x that brings `matrix @ x` nearest to `rhs`, and of those the smallest.

    `fast` solves the normal equations, which needs full rank or a regularizer.
    """
    with op_scope(name, "matrix_solve_ls"):
        matrix, rhs = convert_together([matrix, rhs])
        rows, columns = dim_of(matrix, -2), dim_of(matrix, -1)
        if not fast:
            values, u, v = svd(matrix)
            side = cast(raw_ops.Maximum(x=rows, y=columns), values.dtype)
            cutoff = _epsilon(values) * side * reduce_max(values, -1, keepdims=True)
            inverse = raw_ops.SelectV2(condition=values > cutoff, t=1 / values, e=0)
            return matmul(v, cast(inverse, v.dtype)[..., None] * matmul(u, rhs, adjoint_a=True))

        def factor(gram: Tensor) -> Tensor:
            ridge = cast(l2_regularizer, gram.dtype) * eye(dim_of(gram, -1), dtype=gram.dtype)
            return cholesky(gram + ridge)

        def tall() -> Tensor:
            gram = matmul(matrix, matrix, adjoint_a=True)
            return cholesky_solve(factor(gram), matmul(matrix, rhs, adjoint_a=True))

        def wide() -> Tensor:
            gram = matmul(matrix, matrix, adjoint_b=True)
            return matmul(matrix, cholesky_solve(factor(gram), rhs), adjoint_a=True)

        solution: Tensor = choose(rows >= columns, tall, wide)
        return solution


def _matrix_norm(x: Tensor, order: Any, rows: int, columns: int) -> Tensor:
    if order == 2:
        rank = rank_of(x)
        pair = convert_to_tensor([rows % rank, columns % rank])
        order = join_shapes(raw_ops.ListDiff(x=range_tensor(rank), y=pair)[0], pair)
        largest = reduce_max(svd(transpose(x, order), compute_uv=False), -1)[..., None, None]
        largest = transpose(largest, raw_ops.InvertPermutation(x=order))
        if not isinstance(rank, int):
            return largest
        kept = (rows % rank, columns % rank)
        return with_shape(largest, [1 if at in kept else size for at, size in enumerate(x.shape)])
    summed, compared = (rows, columns) if order == 1 else (columns, rows)
    return reduce_max(reduce_sum(arithmetic.abs(x), summed, True), compared, True)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: Name = None,
) -> Tensor:
    """The norm of all elements, of the vectors along `axis`, or of matrices over a pair of axes."""
    of_matrices = isinstance(axis, tuple | list) and len(axis) == 2
    if of_matrices:
        if not all(isinstance(each, int) for each in axis) or axis[0] == axis[1]:
            raise ValueError(f"axis must be two different integers, not {axis}")
        one_of("ord", ord, ("euclidean", "fro", 1, 2, math.inf))
    elif not (axis is None or isinstance(axis, int)):
        raise ValueError(f"axis must be None, an integer or a pair of integers, not {axis}")
    elif ord != "euclidean" and (isinstance(ord, str) or ord <= 0):
        raise ValueError(f"ord is {ord!r}, but must be 'euclidean' or a positive number")
    with op_scope(name, "norm"):
        x = convert_to_tensor(tensor)
        if isinstance(ord, str) or (ord == 2 and not of_matrices):
            result = raw_ops.Sqrt(x=reduce_sum(x * conj(x), axis, True))
        elif of_matrices:
            result = _matrix_norm(x, ord, *axis)
        elif ord == math.inf:
            result = reduce_max(arithmetic.abs(x), axis, True)
        elif ord == 1:
            result = reduce_sum(arithmetic.abs(x), axis, True)
        else:
            result = reduce_sum(arithmetic.abs(x) ** ord, axis, True) ** (1.0 / ord)
        if keepdims:
            return result
        return with_shape(squeeze(result), ()) if axis is None else squeeze(result, axis)


def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: Name = None
) -> tuple[Tensor, Tensor]:
    """`tensor` divided by its `norm`, and that norm with its axes kept."""
    with op_scope(name, "normalize"):
        x = convert_to_tensor(tensor)
        length = cast(norm(x, ord, axis, keepdims=True), x.dtype)
        return x / length, length


def expm(input: TensorLike, name: Name = None) -> Tensor:
    """The matrix exponential of each matrix."""
    with op_scope(name, "matrix_exponential"):
        a = convert_to_tensor(input)
        x = cast(a, dtypes.float32) if a.dtype.size < 4 else a
        # Halve each matrix until its series converges quickly, then square the sum as often.
        size = raw_ops.StopGradient(input=reduce_max(reduce_sum(abs(x), -2, True), -1, True))
        halvings = raw_ops.Maximum(x=raw_ops.Ceil(x=raw_ops.Log(x=size) / math.log(2)), y=0)
        halvings = raw_ops.SelectV2(condition=raw_ops.IsFinite(x=size), t=halvings, e=0)
        x /= cast(2**halvings, x.dtype)
        total = identity = eye(dim_of(x, -1), dtype=x.dtype)
        for order in range(18 if size.dtype is dtypes.float64 else 11, 0, -1):
            total = identity + matmul(x, total) / order

        def square(done: Tensor, power: Tensor) -> tuple[Tensor, Tensor]:
            squared = raw_ops.SelectV2(condition=done < halvings, t=matmul(power, power), e=power)
            return done + 1, with_shape(squared, power.shape)

        most, start = reduce_max(halvings), convert_to_tensor(0, halvings.dtype)
        total = loop(lambda done, _: done < most, square, (start, with_shape(total, x.shape)))[1]
        return cast(total, a.dtype)
