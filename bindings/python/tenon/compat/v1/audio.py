"""`tenon.audio` under its older name."""

from tenon.audio import *  # noqa: F403
