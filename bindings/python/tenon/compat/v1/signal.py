"""`tenon.signal` under its older name."""

from tenon.signal import *  # noqa: F403
