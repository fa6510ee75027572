"""Sharing a tensor's elements with other libraries."""

from tenon._core.dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
