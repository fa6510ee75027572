"""Products of matrices and tensors."""

import math
import re
import string
from collections import Counter
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.array import reshape
from tenon._ops.base import (
    DTypeLike,
    Name,
    TensorLike,
    convert_together,
    join_shapes,
    op_scope,
    rank_of,
    shape_of,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast, conj
from tenon._ops.creation import range as range_tensor


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: DTypeLike = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: Name = None,
) -> Tensor:
    """The matrix product over the last two axes. Leading axes broadcast."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("a matrix can be transposed or adjoint, but not both")
    if not isinstance(a, Tensor):
        a = convert_to_tensor(a)
    if not isinstance(b, Tensor):
        b = convert_to_tensor(b, dtype_hint=a.dtype)
    widens = output_type is not None and not a.dtype == b.dtype == output_type
    if not widens and a.shape.rank in (0, 1, 2) and b.shape.rank in (0, 1, 2):
        if adjoint_a:
            a, transpose_a = conj(a), True
        if adjoint_b:
            b, transpose_b = conj(b), True
        return raw_ops.MatMul(a=a, b=b, transpose_a=transpose_a, transpose_b=transpose_b, name=name)
    if transpose_a:
        a, adjoint_a = conj(a), True
    if transpose_b:
        b, adjoint_b = conj(b), True
    name = name or "MatMul"
    if widens:
        return raw_ops.BatchMatMulV3(
            x=a, y=b, Tout=output_type, adj_x=adjoint_a, adj_y=adjoint_b, name=name
        )
    return raw_ops.BatchMatMulV2(x=a, y=b, adj_x=adjoint_a, adj_y=adjoint_b, name=name)


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: Name = None,
) -> Tensor:
    """The product of the matrices `a` with the vectors `b`."""
    with op_scope(name, "MatVec"):
        a, b = convert_together([a, b])
        column = matmul(a, raw_ops.ExpandDims(input=b, axis=-1), transpose_a, adjoint_a=adjoint_a)
        return raw_ops.Squeeze(input=column, axis=[-1])


def _as_matrix(x: Tensor, axes: Any, summed_first: bool) -> tuple[Tensor, Tensor, Any]:
    """`x` with its summed axes merged and its free ones merged, and the free axes' sizes."""
    rank, known, sizes = rank_of(x), static_value(axes), shape_of(x)
    static = None
    summed: Any
    free: Any
    if isinstance(rank, int) and known is not None:
        summed = [int(axis) + rank if axis < 0 else int(axis) for axis in known.ravel()]
        free = [axis for axis in range(rank) if axis not in summed]
        static = [x.shape[axis] for axis in free]
        summed, free = (convert_to_tensor(each, dtypes.int32) for each in (summed, free))
    else:
        summed = cast(reshape(axes, [-1]), dtypes.int32) % rank
        free = raw_ops.ListDiff(x=range_tensor(rank), y=summed)[0]
    groups = [summed, free] if summed_first else [free, summed]
    merged = [
        raw_ops.Prod(input=raw_ops.GatherV2(params=sizes, indices=group, axis=0), axis=0)
        for group in groups
    ]
    matrix = reshape(raw_ops.Transpose(x=x, perm=join_shapes(*groups)), merged)
    return matrix, raw_ops.GatherV2(params=sizes, indices=free, axis=0), static


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: Name = None) -> Tensor:
    """Sums products over the axes `axes[0]` of `a` and `axes[1]` of `b`.

    An integer n stands for the last n axes of `a` and the first n of `b`.
    """
    with op_scope(name, "Tensordot") as name:
        a, b = convert_together([a, b])
        if isinstance(axes, int | np.integer):
            if axes < 0 or axes > (axes if a.shape.rank is None else a.shape.rank):
                raise ValueError(f"axes is {axes}, but must be between 0 and the rank of a")
            left, right = list(range(-axes, 0)), list(range(axes))
        elif isinstance(axes, list | tuple):
            if len(axes) != 2:
                raise ValueError(f"axes must be an integer or have two entries, not {axes}")
            left, right = ([each] if isinstance(each, int) else each for each in axes)
            if isinstance(left, list | tuple) and len(left) != len(right):
                raise ValueError(f"both tensors need the same number of axes, not {axes}")
        else:
            left, right = axes[0], axes[1]
        a_matrix, a_sizes, a_static = _as_matrix(a, left, summed_first=False)
        b_matrix, b_sizes, b_static = _as_matrix(b, right, summed_first=True)
        product = raw_ops.MatMul(a=a_matrix, b=b_matrix)
        result = reshape(product, join_shapes(a_sizes, b_sizes), name)
        if a_static is None or b_static is None:
            return result
        return with_shape(result, a_static + b_static)


def _parse_equation(equation: str, count: int) -> tuple[list[str], str]:
    """The labels of each input and of the output, with "." for an ellipsis."""
    compact = equation.replace(" ", "").replace("...", "0")
    if not re.fullmatch(r"[a-zA-Z0,]*(->[a-zA-Z0]*)?", compact):
        raise ValueError(f"{equation!r} is not an einsum equation")
    left, arrow, output = compact.replace("0", ".").partition("->")
    inputs = left.split(",")
    if len(inputs) != count:
        raise ValueError(f"{equation!r} names {len(inputs)} inputs, but {count} were given")
    counts = Counter("".join(inputs))
    if not arrow:
        once = sorted(label for label in string.ascii_letters if counts[label] == 1)
        output = "." * ("." in counts) + "".join(once)
    if len(set(output)) != len(output) or any(labels.count(".") > 1 for labels in inputs):
        raise ValueError(f"{equation!r} repeats an output label or an ellipsis")
    return inputs, output


def _contract(operands: list[tuple[str, Tensor]], output: str) -> Tensor:
    equation = ",".join(labels for labels, _ in operands) + "->" + output
    tensors = [tensor for _, tensor in operands]
    return raw_ops.Einsum(inputs=tensors, equation=equation.replace(".", "..."))


def einsum(equation: str, *inputs: TensorLike, **kwargs: Any) -> Tensor:
    """Sums products of elements as the labels in `equation` say, such as "ij,jk->ik".

    Of more than two inputs, the pair with the smallest product is contracted first.
    """
    name = kwargs.pop("name", None)
    kwargs.pop("optimize", None)
    if kwargs:
        raise TypeError(f"einsum has no arguments {sorted(kwargs)}")
    with op_scope(name, "einsum"):
        all_labels, output = _parse_equation(equation, len(inputs))
        operands = list(zip(all_labels, convert_together(inputs)))
        sizes = _label_sizes(operands) if len(operands) > 2 else {}
        while len(operands) > 2:
            choices = []
            for second in range(len(operands)):
                for first in range(second):
                    rest = [each for at, each in enumerate(operands) if at not in (first, second)]
                    needed = output + "".join(labels for labels, _ in rest) + "."
                    joined = dict.fromkeys(operands[first][0] + operands[second][0])
                    kept = "".join(label for label in joined if label in needed)
                    cost = math.prod(sizes.get(label, 1) for label in kept)
                    choices.append((cost, first, second, kept, rest))
            _, first, second, kept, rest = min(choices, key=lambda choice: choice[0])
            operands = [*rest, (kept, _contract([operands[first], operands[second]], kept))]
        return _contract(operands, output)


def _label_sizes(operands: list[tuple[str, Tensor]]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for labels, tensor in operands:
        if tensor.shape.rank is not None:
            before, _, after = labels.partition(".")
            dims = tensor.shape.as_list()
            pairs = [*zip(before, dims), *zip(reversed(after), reversed(dims))]
            sizes |= {label: size for label, size in pairs if size is not None}
    return sizes
