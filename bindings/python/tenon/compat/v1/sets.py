"""`tenon.sets` under its older name."""

from tenon.sets import *  # noqa: F403
