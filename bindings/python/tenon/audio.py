"""Decoding sound."""

from tenon._ops.codecs import decode_wav

__all__ = ["decode_wav"]
