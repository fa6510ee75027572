"""Settings for the whole process."""

from tenon.config import threading

__all__ = ["threading"]
