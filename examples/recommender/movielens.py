"""Reads the MovieLens ratings that Debian's r-cran-dslabs ships, without R."""

import gzip
import io
import lzma
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PACKAGE = "r-cran-dslabs"
DATA = Path("usr/lib/R/site-library/dslabs/data")
CACHE = Path.home() / ".cache/tenon" / PACKAGE


def find_data() -> Path:
    """The installed package's data, or else a copy that is unpacked into the cache."""
    if ("/" / DATA).is_dir():
        return "/" / DATA
    if not CACHE.is_dir():
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE.parent) as scratch:
            try:
                subprocess.run(["apt-get", "-qq", "download", PACKAGE], cwd=scratch, check=True)
                (archive,) = Path(scratch).glob("*.deb")
                subprocess.run(["dpkg-deb", "-x", archive, "root"], cwd=scratch, check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise FileNotFoundError(
                    f"cannot get the Debian package {PACKAGE}: {error}"
                ) from None
            Path(scratch, "root").rename(CACHE)
    return CACHE / DATA


class RValues:
    """Reads as much of R's serialisation format as data frames need."""

    SYMBOL, PAIRS, TEXT, LOGICALS, INTEGERS, REALS, TEXTS, LIST = 1, 2, 9, 10, 13, 14, 16, 19
    NULL, REFERENCE = 254, 255

    def __init__(self, data: bytes) -> None:
        self.stream = io.BytesIO(data[2:])
        self.symbols: list[str] = []
        version, _, _ = self.integer(), self.integer(), self.integer()
        if version == 3:
            self.stream.read(self.integer())  # The name of an encoding.

    def integer(self) -> int:
        return int(struct.unpack(">i", self.stream.read(4))[0])

    def read(self) -> Any:
        flags = self.integer()
        kind, has_attributes = flags & 0xFF, flags & 0x200
        if kind == self.NULL:
            return {}
        if kind == self.REFERENCE:
            return self.symbols[(flags >> 8) - 1]
        if kind == self.SYMBOL:
            self.symbols.append(self.read())
            return self.symbols[-1]
        if kind == self.PAIRS:
            return {self.read(): self.read(), **self.read()}
        length = max(self.integer(), 0)
        if kind == self.TEXT:
            return self.stream.read(length).decode(errors="replace")
        value: Any
        if kind in (self.TEXTS, self.LIST):
            value = [self.read() for _ in range(length)]
        else:
            dtype = np.dtype({self.LOGICALS: ">i4", self.INTEGERS: ">i4", self.REALS: ">f8"}[kind])
            value = np.frombuffer(self.stream.read(length * dtype.itemsize), dtype)
        names = self.read().get("names") if has_attributes else None
        return dict(zip(names, value)) if names else value


def load_ratings() -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    """The user, the movie and the stars of each of 100,004 ratings."""
    folder = find_data()
    index = RValues(gzip.decompress((folder / "Rdata.rdx").read_bytes())).read()
    start, size = index["variables"]["movielens"]
    packed = (folder / "Rdata.rdb").read_bytes()[start + 4 : start + size]
    if packed.startswith(b"Z"):
        raw = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2}])
        frame = RValues(raw.decompress(packed[1:])).read()
    else:
        frame = RValues(zlib.decompress(packed)).read()
    users, movies = (frame[name].astype(np.int64) for name in ("userId", "movieId"))
    return users, movies, frame["rating"].astype(np.float32)
