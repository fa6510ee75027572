"""`tenon.lookup` under its older name."""

from tenon.lookup import *  # noqa: F403
