"""Sets that lie along the last axis of a tensor."""

from tenon._ops.sparse import (
    set_difference as difference,
    set_intersection as intersection,
    set_size as size,
    set_union as union,
)

__all__ = ["difference", "intersection", "size", "union"]
