"""TensorFlow 1's names: graphs, placeholders and sessions. It also has all that `tenon` has.

import tenon.compat.v1 as tf
tf.disable_eager_execution()
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

import tenon
from tenon import _messages
from tenon.compat.v1._graph_names import *  # noqa: F403

_MESSAGES = frozenset(
    "AttrValue ConfigProto GPUOptions GraphDef GraphOptions HistogramProto MetaGraphDef "
    "NameAttrList NodeDef OptimizerOptions RunMetadata RunOptions Summary TensorInfo".split()
)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...

else:

    def _submodules() -> list[str]:
        found = pkgutil.iter_modules(globals()["__path__"])
        return [info.name for info in found if info.name[0] != "_"]

    def _everyday() -> Any:
        return importlib.import_module("tenon.compat.v1._everyday_names")

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        if name in _MESSAGES:
            value = getattr(_messages, name)
        elif name in _submodules():
            value = importlib.import_module(f"{__name__}.{name}")
        elif name[:1] != "_" and name in _everyday().__all__:
            value = getattr(_everyday(), name)
        elif (name[:1] != "_" or name == "__version__") and hasattr(tenon, name):
            value = getattr(tenon, name)
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        names = {*globals(), *_MESSAGES, *_submodules(), *_everyday().__all__, *dir(tenon)}
        names -= {"Any", "TYPE_CHECKING", "importlib", "pkgutil", "tenon"}
        return sorted(name for name in names if name[0] != "_")
