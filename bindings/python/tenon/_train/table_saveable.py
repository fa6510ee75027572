"""How a Saver stores a mutable table."""

from typing import Any

from tenon._train.saveable import SaveableObject, SaveSpec


class TableSaveable(SaveableObject):
    """The table's entries as `<name>-keys` and `<name>-values`. Restoring replaces them all."""

    def __init__(self, table: Any, name: str) -> None:
        tensors = table._serialize_to_tensors()
        specs = [SaveSpec(tensor, "", name + suffix) for suffix, tensor in tensors.items()]
        super().__init__(table, specs, name)

    def restore(self, restored_tensors: Any, restored_shapes: Any) -> Any:
        """Imports the stored entries."""
        return self.op._restore_from_tensors(dict(zip(("-keys", "-values"), restored_tensors)))
