"""Tables that can be changed."""

from tenon._ops.lookup import DenseHashTable, MutableHashTable

__all__ = ["DenseHashTable", "MutableHashTable"]
