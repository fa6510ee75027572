"""`tenon.bitwise` under its older name."""

from tenon.bitwise import *  # noqa: F403
