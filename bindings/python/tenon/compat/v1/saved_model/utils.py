"""Tensors to and from TensorInfos."""

from tenon._export.signature_defs import build_tensor_info, get_tensor_from_tensor_info

__all__ = ["build_tensor_info", "get_tensor_from_tensor_info"]
