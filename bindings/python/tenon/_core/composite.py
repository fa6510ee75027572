"""Values that are made of several tensors."""

import abc
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenon._core.specs import TypeSpec


class CompositeTensor(abc.ABC):
    """A value that `nest`, functions and control flow take apart into tensors and rebuild.

    Its spec does that: `spec._from_components(spec._to_components(value))` is like `value`.
    """

    __slots__ = ()

    @property
    @abc.abstractmethod
    def _type_spec(self) -> "TypeSpec":
        """All that is known of the value without running anything."""
