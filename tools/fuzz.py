"""Runs libFuzzer on the targets of tests/fuzz, one after another. `./dev fuzz` calls it."""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import instrumented
from instrumented import ROOT

WORK = instrumented.CACHE / "fuzz"
INPUTS = ROOT / "tests/fuzz/inputs"
TARGETS = sorted(path.name for path in INPUTS.iterdir())


def run_for(
    command: list[Path | str], environment: dict[str, str], seconds: float
) -> tuple[int, str]:
    """Stops a fuzzer after so much CPU time. Returns its exit status and its log."""
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, cwd=ROOT, env=environment, stderr=log) as process:
            while process.poll() is None:
                time.sleep(0.5)
                fields = Path(f"/proc/{process.pid}/stat").read_text().split()
                # Before it has started, it would die of the signal.
                if (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK") > max(seconds, 3):
                    process.send_signal(signal.SIGUSR1)
        log.seek(0)
        return process.returncode, log.read().decode(errors="replace")


def run_once(fuzzer: Path, target: str, seeds: Path, seconds: float) -> tuple[int, dict[str, str]]:
    """Returns the number of inputs tried, and an input's path for each finding's summary."""
    corpus, findings = (
        WORK / "corpus" / seeds.relative_to(WORK / "seeds"),
        WORK / "findings" / target,
    )
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    options = [f"-artifact_prefix={findings}/"]
    options += ["-timeout=120", "-rss_limit_mb=4096", "-print_final_stats=1", "-verbosity=0"]
    environment = instrumented.environment(fuzzing=True)
    environment |= {"TENON_FUZZ_TARGET": target, "TENON_FUZZ_FINDINGS": str(findings)}
    status, log = run_for([fuzzer, *options, corpus, seeds], environment, seconds)
    log = re.sub(r".*AddressSanitizer failed to allocate.*\n", "", log)
    summaries = re.findall(r"^SUMMARY: (.*)", log, re.MULTILINE)
    if status != 0 and not summaries:
        sys.exit(f"{log}\nThe fuzzer failed without a finding.")
    if summaries:
        with (findings / "log.txt").open("a") as file:
            file.write(log)
    paths = re.findall(r"Test unit written to (\S+/(?!slow-unit)[^/\s]+)$", log, re.MULTILINE)
    tried = re.search(r"number_of_executed_units: (\d+)", log)
    return int(tried[1]) if tried else 0, dict(zip(summaries, paths + [""] * len(summaries)))


def cpu_seconds() -> float:
    """Of the fuzzers so far. On a busy machine the clock would overstate their work."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(fuzzer: Path, target: str, minutes: float) -> bool:
    seeds = WORK / "seeds" / target
    parts = sorted(path for path in seeds.iterdir() if path.is_dir()) or [seeds]
    sizes = {part: len(list(part.iterdir())) for part in parts}
    found: dict[str, str] = {}
    total, start = 0, cpu_seconds()
    for part, size in sizes.items():
        end = cpu_seconds() + 60 * minutes * size / sum(sizes.values())
        # A crash ends the process, and there may be more to find.
        while (left := end - cpu_seconds()) > 0:
            tried, findings = run_once(fuzzer, target, part, left)
            total += tried
            for summary in findings.keys() - found.keys():
                print(f"{target}: {summary}\n  {findings[summary]}", flush=True)
            found |= findings
    used = (cpu_seconds() - start) / 60
    print(f"{target}: {total} inputs in {used:.1f} CPU minutes, {len(found)} findings", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", epilog=f"Its files are kept in {WORK}.")
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--minutes", type=float, default=10, help="of CPU, for each; 10 by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()!r}; the targets are {', '.join(TARGETS)}")
    (fuzzer,) = instrumented.build("asan", ["//tests/fuzz:fuzzer"])
    subprocess.run([sys.executable, ROOT / "tests/fuzz/seeds.py", WORK / "seeds"], check=True)
    results = [fuzz(fuzzer, target, arguments.minutes) for target in arguments.targets or TARGETS]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
