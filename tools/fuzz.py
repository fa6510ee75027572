"""Runs libFuzzer on the targets of tests/fuzz, one after another. `./dev fuzz` calls it."""

import argparse
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import instrumented
from instrumented import ROOT

WORK = instrumented.CACHE / "fuzz"
INPUTS = ROOT / "tests/fuzz/inputs"
TARGETS = sorted(path.name for path in INPUTS.iterdir())


def run_once(fuzzer: Path, target: str, seeds: Path, seconds: float) -> tuple[int, dict[str, str]]:
    """Returns the number of inputs tried, and an input's path for each finding's summary."""
    corpus, findings = (
        WORK / "corpus" / seeds.relative_to(WORK / "seeds"),
        WORK / "findings" / target,
    )
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    options = [f"-max_total_time={max(1, round(seconds))}", f"-artifact_prefix={findings}/"]
    options += ["-timeout=120", "-rss_limit_mb=4096", "-print_final_stats=1", "-verbosity=0"]
    environment = instrumented.environment(fuzzing=True)
    environment |= {"TENON_FUZZ_TARGET": target, "TENON_FUZZ_FINDINGS": str(findings)}
    result = subprocess.run(
        [fuzzer, *options, corpus, seeds],
        cwd=ROOT,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )
    log = re.sub(r".*AddressSanitizer failed to allocate.*\n", "", result.stderr)
    summaries = re.findall(r"^SUMMARY: (.*)", log, re.MULTILINE)
    if result.returncode != 0 and not summaries:
        sys.exit(f"{log}\nThe fuzzer failed without a finding.")
    if summaries:
        with (findings / "log.txt").open("a") as file:
            file.write(log)
    paths = re.findall(r"Test unit written to (\S+/(?!slow-unit)[^/\s]+)$", log, re.MULTILINE)
    tried = re.search(r"number_of_executed_units: (\d+)", log)
    return int(tried[1]) if tried else 0, dict(zip(summaries, paths + [""] * len(summaries)))


def fuzz(fuzzer: Path, target: str, minutes: float) -> bool:
    seeds = WORK / "seeds" / target
    parts = sorted(path for path in seeds.iterdir() if path.is_dir()) or [seeds]
    sizes = {part: len(list(part.iterdir())) for part in parts}
    found: dict[str, str] = {}
    total, start = 0, resource.getrusage(resource.RUSAGE_CHILDREN)
    for part, size in sizes.items():
        end = time.monotonic() + 60 * minutes * size / sum(sizes.values())
        # A crash ends the process, and there may be more to find.
        while (left := end - time.monotonic()) > 0:
            tried, findings = run_once(fuzzer, target, part, left)
            total += tried
            for summary in findings.keys() - found.keys():
                print(f"{target}: {summary}\n  {findings[summary]}", flush=True)
            found |= findings
    now = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = (now.ru_utime + now.ru_stime - start.ru_utime - start.ru_stime) / 60
    print(f"{target}: {total} inputs in {used:.1f} CPU minutes, {len(found)} findings", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", epilog=f"Its files are kept in {WORK}.")
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--minutes", type=float, default=10, help="for each target; 10 by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()!r}; the targets are {', '.join(TARGETS)}")
    (fuzzer,) = instrumented.build("asan", ["//tests/fuzz:fuzzer"])
    subprocess.run([sys.executable, ROOT / "tests/fuzz/seeds.py", WORK / "seeds"], check=True)
    results = [fuzz(fuzzer, target, arguments.minutes) for target in arguments.targets or TARGETS]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
