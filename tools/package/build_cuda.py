"""Builds libtenon_cuda.so and adds it to dist/. `./dev build --cuda` calls it after a build."""

import dataclasses
import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path.home() / ".cache/tenon"
LIBRARY = "libtenon_cuda.so"

_PACKAGES = Path(__file__).with_name("cuda-packages.txt")
_FLAGS = [
    "-std=c++20",
    "-O2",
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    "--Werror=all-warnings",
    "--compiler-options=-fPIC,-fvisibility=hidden,-Wall",
]


@dataclasses.dataclass
class Toolkit:
    nvcc: Path
    includes: list[Path]
    libraries: list[Path]


def installed_toolkit() -> Toolkit | None:
    """One that has the headers of cuBLAS and cuDNN too."""
    nvcc = shutil.which("nvcc")
    homes = [
        os.environ.get("CUDA_HOME"),
        nvcc and Path(nvcc).resolve().parents[1],
        "/usr/local/cuda",
    ]
    system = [Path("/usr/include"), *Path("/usr/include").glob("*-linux-gnu")]
    for home in (Path(home) for home in homes if home):
        folders = [home / "include", *system]
        if (home / "bin/nvcc").exists() and all(
            any((folder / header).exists() for folder in folders)
            for header in ("cublasLt.h", "cudnn.h")
        ):
            return Toolkit(home / "bin/nvcc", [], [home / "lib64", home / "lib"])
    return None


def packaged_toolkit() -> Toolkit:
    """NVIDIA's own Python packages, which it installs once."""
    folder = CACHE / f"cuda-{hashlib.sha256(_PACKAGES.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        print(f"Installing {_PACKAGES.relative_to(ROOT)} into {folder}", file=sys.stderr)
        partial = folder.with_suffix(f".{os.getpid()}")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        pip += ["--no-deps", "--no-cache-dir", "--target", str(partial), "-r", str(_PACKAGES)]
        if subprocess.run(pip).returncode != 0:
            shutil.rmtree(partial, ignore_errors=True)
            sys.exit("CUDA did not install. To use an installed toolkit, set CUDA_HOME.")
        partial.rename(folder)
    parts = [folder / "nvidia/cu13", folder / "nvidia/cudnn"]
    return Toolkit(
        parts[0] / "bin/nvcc",
        [part / "include" for part in parts],
        [part / "lib" for part in parts],
    )


def _run(command: list[str | Path]) -> None:
    if subprocess.run(command, cwd=ROOT).returncode != 0:
        sys.exit("The CUDA build failed; the first error above says why.")


def build(toolkit: Toolkit) -> Path:
    """Returns the library, which is kept for as long as its sources stay the same."""
    sources = sorted(ROOT.glob("core/cuda/*.cu"))
    headers = [
        path for part in ("base", "cuda", "device") for path in ROOT.glob(f"core/{part}/*.h")
    ]
    digest = hashlib.sha256(repr(toolkit).encode())
    for path in [Path(__file__), *sources, *sorted(headers)]:
        digest.update(path.read_bytes())
    folder = CACHE / "cuda-builds" / digest.hexdigest()[:16]
    if (folder / LIBRARY).exists():
        return folder / LIBRARY

    folder.mkdir(parents=True, exist_ok=True)
    nvcc: list[str | Path] = [toolkit.nvcc, *_FLAGS, "-I."]
    nvcc += [f"--system-include={include}" for include in toolkit.includes]
    objects = [folder / f"{source.stem}.o" for source in sources]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(_run, ([*nvcc, "-c", s, "-o", o] for s, o in zip(sources, objects))))
    # The run path is where cuBLAS and cuDNN are looked for, after LD_LIBRARY_PATH.
    link: list[str | Path] = [os.environ.get("CXX", "g++"), "-shared", "-s", *objects]
    link += [flag for path in toolkit.libraries for flag in (f"-L{path}", f"-Wl,-rpath,{path}")]
    link += ["-lcudart_static", "-ldl", "-lrt", "-pthread"]
    link += ["-Wl,--enable-new-dtags,--exclude-libs,ALL,-z,defs,-z,nodelete"]
    _run([*link, "-o", folder / "linked"])
    return (folder / "linked").rename(folder / LIBRARY)


def main() -> None:
    library = build(installed_toolkit() or packaged_toolkit())
    # A later build empties the other two folders, and `./dev` fills them again from the first.
    for folder in ("cuda", "lib", "python/tenon/lib"):
        target = ROOT / "dist" / folder / LIBRARY
        target.parent.mkdir(exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy(library, target)


if __name__ == "__main__":
    main()
