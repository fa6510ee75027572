"""Runs the native tests under clang's sanitizers. `./dev sanitize` calls it."""

import os
import sys

import instrumented
from instrumented import ROOT
from run_tests import Counts, describe, run_catch2

# This one is always built with ThreadSanitizer, which excludes AddressSanitizer.
ALWAYS_THREAD = "//tests/embedding:threads_test"


def starts_threads(label: str) -> bool:
    folder = ROOT / label[2:].partition(":")[0]
    return any("<thread>" in path.read_text() for path in folder.glob("*.cc"))


def run(kind: str) -> Counts:
    config = {"address": "asan", "thread": "tsan"}[kind]
    labels = instrumented.query(config, "kind(cc_test, //tests/...)")
    if kind == "address":
        labels.remove(ALWAYS_THREAD)
    else:
        labels = [label for label in labels if starts_threads(label)]
    counts = sum(map(run_catch2, instrumented.build(config, labels)), Counts())
    print(f"{kind}: {describe(counts)}", flush=True)
    return counts


def main(kinds: list[str]) -> int:
    if unknown := set(kinds) - {"address", "thread"}:
        sys.exit(f"There is no kind {unknown.pop()!r}; the kinds are address and thread.")
    os.environ.update(instrumented.environment(fuzzing=False))
    total = sum(map(run, kinds or ["address", "thread"]), Counts())
    print(describe(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
