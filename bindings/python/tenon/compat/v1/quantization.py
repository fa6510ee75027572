"""`tenon.quantization` under its older name."""

from tenon.quantization import *  # noqa: F403
