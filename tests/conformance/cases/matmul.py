"""Matrix products and Einsum."""

import itertools

import numpy as np
from harness import (
    COMPLEXES,
    FLOATS,
    HALVES,
    INDICES,
    array,
    bfloat16,
    case,
    f32,
    float32,
    inf,
    int8,
    int16,
    int32,
    nan,
    rand,
    uint8,
)

CONTRACTED = FLOATS + HALVES + INDICES + COMPLEXES
FLIPS = list(itertools.product([False, True], repeat=2))


def flipped(shape, flip):
    return (*shape[:-2], shape[-1], shape[-2]) if flip else shape


for t in CONTRACTED:
    for ta, tb in FLIPS:
        a, b = flipped((5, 7), ta), flipped((7, 6), tb)
        case("MatMul", rand(a, t), rand(b, t), transpose_a=ta, transpose_b=tb)
        case("BatchMatMulV2", rand((2, 1, *a), t), rand((3, *b), t), adj_x=ta, adj_y=tb)
    case("BatchMatMul", rand((2, 3, 4), t), rand((2, 4, 5), t))
    case("BatchMatMulV3", rand((2, 3, 4), t), rand((4, 5), t), Tout=t)
    case("Einsum", [rand((2, 3, 4), t), rand((4, 5, 2), t)], equation="abc,cda->dba")
    case("Einsum", [rand((3, 3, 2), t)], equation="iij->i")
case("BatchMatMulV2", rand((2, 3, 4), int16, -300, 300), rand((4, 5), int16, -300, 300))
for ta, tb in itertools.product([int8, uint8], repeat=2):
    case("BatchMatMulV3", rand((2, 3, 4), ta, 0, 127), rand((2, 4, 5), tb, 0, 127), Tout=int32)
case(
    "BatchMatMulV3",
    rand((2, 3, 4), int8).astype(bfloat16),
    rand((4, 5), int8, -3, 4),
    Tout=bfloat16,
)
case("SparseMatMul", rand((3, 4)), rand((5, 4)), transpose_b=True, a_is_sparse=True)

for m, k, n in [(0, 3, 2), (2, 0, 3), (2, 3, 0), (1, 1, 1), (1, 40, 33), (33, 40, 1), (9, 1, 9)]:
    for ta, tb in FLIPS:
        a, b = flipped((m, k), ta), flipped((k, n), tb)
        case("MatMul", rand(a), rand(b), transpose_a=ta, transpose_b=tb)
case("MatMul", rand((70, 300), "float64"), rand((300, 9), "float64"))
case("MatMul", f32([[inf, 1], [nan, 1], [1, 2]]), f32([[1, 0, -1], [1, 1, 1]]))
case("MatMul", rand((2, 3)), rand((2, 3)))
case("MatMul", rand((3,)), rand((3, 2)))
case("MatMul", rand((1, 2, 3)), rand((3, 2)))

for a, b in [
    ((3, 4), (4, 5)),
    ((3, 4), (2, 4, 5)),
    ((2, 3, 4), (1, 4, 5)),
    ((2, 1, 3, 1, 3, 4), (2, 1, 2, 4, 9)),
    ((0, 3, 4), (1, 4, 5)),
    ((2, 3, 0), (2, 0, 5)),
    ((5, 1, 4), (5, 4, 1)),
    ((2, 3, 4), (3, 4, 5)),
    ((2, 3, 4), (2, 3, 5)),
    ((4,), (4, 5)),
]:
    case("BatchMatMul", rand(a), rand(b))
    case("BatchMatMulV2", rand(a), rand(b))
case("BatchMatMulV2", rand((40, 27, 16)), rand((40, 27, 16)), adj_y=True)

for equation, *shapes in [
    ("abc,cde->abde", (2, 5, 6), (6, 3, 8)),
    ("aecd,abcd->acbe", (2, 9, 3, 8), (2, 5, 3, 8)),
    ("acbe,aecd->abcd", (2, 3, 5, 9), (2, 9, 3, 8)),
    ("abcd,cde->abe", (2, 5, 3, 4), (3, 4, 10)),
    ("abcd,dce->abe", (2, 5, 3, 4), (4, 3, 10)),
    ("bqhd,bkhd->bqkh", (2, 3, 4, 5), (2, 6, 4, 5)),
    ("ij,jk->ki", (3, 4), (4, 5)),
    ("kn,k->n", (7, 20), (7,)),
    ("i,i->", (9,), (9,)),
    ("i,j->ij", (3,), (10,)),
    ("ij,ij->ij", (3, 4), (3, 4)),
    (",->", (), ()),
    (",ij->ji", (), (2, 3)),
    ("ij,kl->i", (2, 3), (4, 5)),
    ("iij,jkk->ik", (2, 2, 3), (3, 4, 4)),
    ("ij,jk->iik", (2, 3), (3, 4)),
    ("...ij,...jk->...ik", (2, 1, 3, 4), (5, 4, 2)),
    ("i...j,j...->...i", (2, 3, 1, 4), (4, 5)),
    ("...i,...i->...", (1, 3), (0, 3)),
    ("ij,jk->ik", (2, 0), (0, 3)),
    ("ij,jk->...ik", (2, 3), (3, 4)),
    ("...ij,jk->ik", (2, 3), (3, 4)),
    ("ij->ji", (2, 3)),
    ("ii->", (3, 3)),
    ("i->ii", (3,)),
    ("ij->i", (2, 0)),
    ("a...b->b...", (2, 3, 4, 5)),
    ("->", ()),
    ("1A->1", (2, 3)),
    ("...ij,jk->ik", (2, 2, 3), (3, 4)),
    ("ij,jk->ik", (2, 1), (3, 4)),
    ("ij,jk", (2, 3), (3, 4)),
    ("ij->k", (2, 3)),
    ("ii->i", (2, 3)),
    ("ij->i", (2, 3, 4)),
    ("i.j->i", (2, 3)),
    ("ij,jk->ik", (2, 3)),
    ("...i,...i->...", (2, 3), (4, 3)),
    ("ij,jk,kl->il", (2, 3), (3, 4), (4, 5)),
]:
    case("Einsum", [rand(shape) for shape in shapes], equation=equation)

# Random equations reach every way of laying out the three tensors.
rng = np.random.default_rng(0)
for _ in range(120):
    sizes = dict(zip("abcde", rng.choice([1, 2, 3, 4, 9], 5), strict=True))
    terms = ["".join(rng.permutation(list(sizes))[: rng.integers(1, 5)]) for _ in range(2)]
    present = sorted(set("".join(terms)))
    output = "".join(rng.permutation(present)[: rng.integers(0, len(present) + 1)])
    # Small integers make every sum exact.
    inputs = [array(rng.integers(-4, 5, [sizes[c] for c in term]), float32) for term in terms]
    case("Einsum", inputs, equation=f"{terms[0]},{terms[1]}->{output}")
