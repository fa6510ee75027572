"""Declaring Keras models, and finding their exports in the cache."""

import dataclasses
import functools
import importlib
from collections.abc import Callable

from .answers import CACHE
from .cases import content_hash

# How a model is written. libtensorflow loads the last two and then fails, so Keras is their oracle.
KERAS_3, KERAS_2, PLAIN_SAVE, SAVE_IN_MODULE = "keras3", "keras2", "plain_save", "save_in_module"

declared = []


@dataclasses.dataclass
class ZooModel:
    build: Callable
    way: str

    def __str__(self):
        return f"{self.way}-{self.build.__name__}"

    @functools.cached_property
    def folder(self):
        return CACHE.parent / "zoo" / f"{self}-{content_hash(self.build)[:12]}"

    @property
    def is_exported(self):
        return (self.folder / "case.json").exists()


def model(*ways):
    return lambda build: declared.extend(ZooModel(build, way) for way in ways)


def zoo_models():
    importlib.import_module("zoo")
    return declared
