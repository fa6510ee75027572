"""The notices of the third-party code that is bundled with Tenon or compiled into it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pybind11

FILE_NAME = "THIRD_PARTY_NOTICES.txt"


class Component(NamedTuple):
    name: str
    licence: str
    debian_package: str


# By the start of the SONAME.
_BUNDLED = {
    "libfarmhash": Component("FarmHash", "MIT", "libfarmhash-dev"),
    "libgif": Component("giflib", "MIT", "libgif-dev"),
    "libhighwayhash": Component("HighwayHash", "Apache-2.0", "libhighwayhash-dev"),
    "libjpeg": Component("libjpeg-turbo", "IJG AND BSD-3-Clause AND Zlib", "libjpeg62-turbo"),
    "liblmdb": Component("LMDB", "OLDAP-2.8", "liblmdb-dev"),
    "libpng16": Component("libpng", "libpng-2.0", "libpng-dev"),
    "libprotobuf": Component("Protocol Buffers", "BSD-3-Clause", "libprotobuf-dev"),
    "libre2": Component("RE2", "BSD-3-Clause", "libre2-dev"),
    "libsnappy": Component("Snappy", "BSD-3-Clause", "libsnappy-dev"),
    "libutf8proc": Component("utf8proc", "MIT AND Unicode-DFS-2016", "libutf8proc-dev"),
    "libz": Component("zlib", "Zlib", "zlib1g"),
}
_COMPILED_IN = [
    Component("CLI11", "BSD-3-Clause", "libcli11-dev"),
    Component("Eigen", "MPL-2.0", "libeigen3-dev"),
    Component("Highway", "Apache-2.0", "libhwy-dev"),
    _BUNDLED["libhighwayhash"],
    Component("JSON for Modern C++", "MIT", "nlohmann-json3-dev"),
]

_PREFACE = """\
Tenon includes the third-party software below. The libraries in lib/tenon are the build machine's
own, with their code unchanged and their file and symbol names made private. The others are compiled
in from unchanged headers. Debian publishes the source of each package named here; that of Eigen is
also at https://eigen.tuxfamily.org.

This software is based in part on the work of the Independent JPEG Group. Its tables of character
properties derive from the Unicode Character Database, whose terms are given under utf8proc.
"""


def _section(title: str, body: str) -> str:
    return f"{'=' * 100}\n{title}\n{'=' * 100}\n{body.strip()}\n"


def _debian_section(component: Component) -> str:
    path = Path("/usr/share/doc", component.debian_package, "copyright")
    body = f"The build machine lacks {path}. Add this notice before you redistribute Tenon."
    if path.exists():
        body = path.read_text(errors="replace")
    return _section(f"{component.name} ({component.licence}; {component.debian_package})", body)


def _pybind11_section() -> str:
    site = Path(pybind11.__file__).parents[1]
    licence = next(site.glob(f"pybind11-{pybind11.__version__}.dist-info/**/LICENSE*"))
    return _section("pybind11 (BSD-3-Clause)", licence.read_text())


def text(sonames: Iterable[str], *, with_python: bool) -> str:
    """Covers the bundled libraries of those names, and all that is compiled in."""
    stems = [soname.split(".")[0] for soname in sonames]
    # Other distributions bring other dependencies, such as Abseil.
    bundled = [_BUNDLED.get(stem, Component(stem, "licence unknown", stem)) for stem in stems]
    sections = [_debian_section(component) for component in sorted({*bundled, *_COMPILED_IN})]
    if with_python:
        sections.append(_pybind11_section())
    # Debian's notices point at these files in place of repeating them.
    cited = re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", "".join(sections))
    for path in map(Path, sorted(set(cited))):
        if path.is_file():
            sections.append(_section(str(path), path.read_text()))
    return "\n".join([_PREFACE, *sections])
