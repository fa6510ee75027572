"""Tenon beside other copies of itself, of TensorFlow and of the libraries that it bundles."""

import shutil
import sys
from pathlib import Path

import elf
import pytest
from packaging_support import ROOT, output

MODEL = ROOT / "examples/digits/model"

# Reading a .pbtxt uses Protobuf's registry of messages, where copies of a library collide.
PRELUDE = f"""
import ctypes, os, sys
from ctypes import c_char_p, c_void_p

def load(path, folder, mode):
    library = ctypes.CDLL(path, mode)
    library.TF_NewStatus.restype = library.TF_NewGraph.restype = c_void_p
    library.TF_Message.restype = c_char_p
    for model in ({bytes(MODEL)!r}, folder.encode()):
        status, graph = c_void_p(library.TF_NewStatus()), c_void_p(library.TF_NewGraph())
        tags = (c_char_p * 1)(b"serve")
        library.TF_LoadSessionFromSavedModel(None, None, model, tags, 1, graph, None, status)
        assert library.TF_GetCode(status) == 0, library.TF_Message(status)
        assert library.TF_GraphOperationByName(graph, b"x") or model != folder.encode()

def use_tenon():
    import numpy as np, tenon
    serve = tenon.saved_model.load({str(MODEL)!r}).signatures["serving_default"]
    outputs = serve(pixels=np.zeros((1, 8, 8), np.float32))
    assert abs(outputs["probabilities"].numpy().sum() - 1) < 1e-5
"""


@pytest.fixture
def text_model(tmp_path):
    (tmp_path / "saved_model.pbtxt").write_text("""meta_graphs {
      meta_info_def { tags: "serve" }
      graph_def { node { name: "x" op: "NoOp" } }
    }""")
    return tmp_path


def python(script, *arguments):
    assert output(sys.executable, "-c", PRELUDE + script + "\nprint('ok')", *arguments) == "ok\n"


def test_the_bundled_libraries_export_only_private_names(prefix):
    for folder in (prefix / "lib/tenon", ROOT / "dist/python/tenon/lib/tenon"):
        names = elf.exports(folder.glob("*-tenon-*"))
        assert len(names) > 1000
        # What is left are the C++ runtime's own templates, which are the same everywhere.
        assert {name for name in names if not name.startswith(("TN_", "_ZNS", "_ZNKS"))} == set()


@pytest.mark.parametrize("mode", ["os.RTLD_LOCAL", "os.RTLD_GLOBAL"])
def test_two_copies_and_the_python_package(prefix, text_model, mode):
    shutil.copytree(prefix / "lib", text_model / "lib", symlinks=True)
    libraries = [folder / "lib/libtensorflow.so.2" for folder in (prefix, text_model)]
    script = f"""
for path in sys.argv[2:] * 2:
    load(path, sys.argv[1], {mode})
use_tenon()"""
    python(script, text_model, *libraries)


def test_after_another_protobuf_was_loaded_globally(prefix, text_model):
    # TensorFlow's framework library exports a Protobuf, an RE2 and part of the C API.
    folders = [Path(path, "tensorflow") for path in sys.path]
    other = next(path for folder in folders for path in folder.glob("libtensorflow_framework.so.2"))
    script = """
other = ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL)
assert other._ZN6google8protobuf14DescriptorPool14generated_poolEv
load(sys.argv[2], sys.argv[3], os.RTLD_LOCAL)
use_tenon()"""
    python(script, other, prefix / "lib/libtensorflow.so.2", text_model)


@pytest.mark.parametrize("order", ["use_tenon, use_tensorflow", "use_tensorflow, use_tenon"])
def test_python_imports_tensorflow_before_or_after(order):
    python(f"""
def use_tensorflow():
    import tensorflow as tf
    assert tf.reduce_sum(tf.ones([2, 3])).numpy() == 6

for use in ({order}) * 2:
    use()""")
