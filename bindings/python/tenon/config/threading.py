"""How many threads a run may use. A change does not reach models that are already loaded."""

from tenon import _native

_limits = {"intra": 0, "inter": 0}


def _set(kind: str, num_threads: int) -> None:
    if num_threads < 0:
        raise ValueError(f"the number of threads cannot be {num_threads}")
    _limits[kind] = num_threads


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Sets the most threads that one run uses. 0, the default, means every core."""
    _set("intra", num_threads)
    _native.set_threads(num_threads)


def get_intra_op_parallelism_threads() -> int:
    """Returns that limit."""
    return _limits["intra"]


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Sets the most ops that run at once. Tenon runs one at a time, which meets any limit."""
    _set("inter", num_threads)


def get_inter_op_parallelism_threads() -> int:
    """Returns that limit."""
    return _limits["inter"]
