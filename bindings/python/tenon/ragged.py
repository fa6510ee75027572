"""Making and mapping RaggedTensors."""

from tenon._ops.ragged import (
    constant,
    map_flat_values,
    range_ as range,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)

__all__ = [
    "constant",
    "map_flat_values",
    "range",
    "row_splits_to_segment_ids",
    "segment_ids_to_row_splits",
]
