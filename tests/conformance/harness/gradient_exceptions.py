"""Where a borrowed case cannot be compared with TensorFlow. gradients/ covers these otherwise."""

from . import values as v


def always(case, arrays):
    return True


def is_complex(case, arrays):
    return any(x.dtype in v.COMPLEXES for x in arrays)


def is_half(case, arrays):
    return any(x.dtype in v.HALVES for x in arrays)


def is_empty(case, arrays):
    return not all(x.size for x in arrays)


def has_zero(case, arrays):
    return not arrays[0].all()


def is_full(case, arrays):
    return case.attrs.get("full_matrices", False)


# The ops, when, and the highest order that is still comparable.
EXCEPTIONS = [
    # TensorFlow leaves out a conjugate.
    ("Cumprod MatrixDeterminant MulNoNan SegmentProd UnsortedSegmentProd", is_complex, 0),
    ("Xdivy Xlog1py Xlogy", is_complex, 0),
    ("Prod", is_complex, 1),
    # It counts the weight of an imaginary part that is always zero.
    ("EuclideanNorm LogMatrixDeterminant SquaredDifference", is_complex, 0),
    # Its slope of I1 at zero is 1, not a half.
    ("BesselI1", has_zero, 0),
    ("BesselI0", has_zero, 1),
    # It takes the gates in the order of BlockLSTM, and the diagonals aligned as in version 3.
    ("BlockLSTMV2 MatrixDiagPartV2 MatrixDiagV2 MatrixSetDiagV2", always, 0),
    # It drops a term.
    ("ResizeBilinearGrad SoftmaxCrossEntropyWithLogits", always, 0),
    ("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", always, 1),
    ("ResizeBilinear SparseAdd", always, 1),
    ("ResizeBicubic", is_half, 0),
    # Its answer is uninitialised memory, NaN, or comes from ops that a graph would refuse.
    ("Conv2DBackpropInput FusedBatchNormGradV3", is_empty, 0),
    ("SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments", is_empty, 0),
    ("SparseSegmentSqrtNWithNumSegments", is_empty, 0),
    # The boxes' edges lie on pixels, where rounding picks the side of a kink.
    ("CropAndResize", always, 0),
    # Inverting a transform twice rounds pixels on the border in or out.
    ("ImageProjectiveTransformV2 ImageProjectiveTransformV3", always, 1),
    # Outside the cube of colours, its formulas are not the op's.
    ("RGBToHSV", always, 1),
    # With full matrices, the rules need static shapes.
    ("Qr Svd", is_full, 0),
]


def comparable_orders(case, arrays):
    limits = (n for ops, when, n in EXCEPTIONS if case.name in ops.split() and when(case, arrays))
    return min([case.orders, *limits])
