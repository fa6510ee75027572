"""When two answers count as the same."""

import numpy as np

from . import values as v

TOLERANCES = {  # Relative and absolute.
    v.float16: (4e-3, 4e-3),
    v.bfloat16: (3e-2, 3e-2),
    v.float32: (2e-5, 1e-5),
    v.complex64: (2e-5, 1e-5),
    v.float64: (1e-11, 1e-12),
    v.complex128: (1e-11, 1e-12),
}


def mismatch(got, want, rtol=None, atol=None):
    """Describes how two arrays differ, or returns None."""
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
    if want.dtype != v.string and got.tobytes() == want.tobytes():
        return None
    if want.dtype in TOLERANCES:
        default_rtol, default_atol = TOLERANCES[want.dtype]
        wide = v.complex128 if want.dtype in v.COMPLEXES else v.float64
        with np.errstate(all="ignore"):
            got, want = got.astype(wide), want.astype(wide)
            rtol, atol = (
                default_rtol if rtol is None else rtol,
                default_atol if atol is None else atol,
            )
            same = np.isclose(got, want, rtol, atol, equal_nan=True)
    else:
        same = np.asarray(got == want)
    if same.all():
        return None
    wrong = np.flatnonzero(~same)
    examples = [
        f"{[int(i) for i in np.unravel_index(at, want.shape)]} is {shown(got, at)}, "
        f"want {shown(want, at)}"
        for at in wrong[:3]
    ]
    return f"{wrong.size} of {want.size} differ: {'; '.join(examples)}"


def shown(array, at):
    item = array.item(int(at))
    return repr(item)[:120] if not isinstance(item, float) else f"{item:.13g}"
