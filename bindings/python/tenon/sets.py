"""Sets that lie along the last axis of a tensor."""

from tenon._ops.sparse import (
    set_difference as difference,
    set_intersection as intersection,
    set_union as union,
    set_size as size,
)

__all__ = ["difference", "intersection", "size", "union"]
