"""Runs the test suites against dist/, and ends with their total. `./dev test` calls it."""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
# They take about as long as each other, and run side by side.
PYTEST_HALVES = (("bindings", "examples"), ("tests", "tools"))

# By outcome: "passed", "failed" or "skipped".
Counts = Counter[str]


def with_exit_status(counts: Counts, status: int) -> Counts:
    """A crash or a compile error fails a suite without failing any one test."""
    if status != 0 and counts["failed"] == 0:
        counts["failed"] = 1
    return counts


def run_catch2(program: Path) -> Counts:
    result = subprocess.run(
        [program], cwd=ROOT, stdout=subprocess.PIPE, text=True, errors="replace"
    )
    counts = Counts()
    if summary := re.search(r"All tests passed .* in (\d+) test case", result.stdout):
        counts["passed"] = int(summary[1])
        print(f"{program.name}: {summary[1]} passed", flush=True)
    else:
        print(f"{program.name}:\n{result.stdout}", flush=True)
        if summary := re.search(r"^test cases:.*", result.stdout, re.MULTILINE):
            for number, outcome in re.findall(r"(\d+) (passed|failed)", summary[0]):
                counts[outcome] += int(number)
    return with_exit_status(counts, result.returncode)


def run_native() -> Counts:
    query = ["bazel", "query", "--noshow_progress", "kind(cc_test, //...)"]
    labels = subprocess.check_output(query, cwd=ROOT, text=True).split()
    build = ["bazel", "build", "--show_result=0", "--show_progress_rate_limit=2", *labels]
    if subprocess.run(build, cwd=ROOT).returncode != 0:
        return Counts(failed=1)
    programs = [ROOT / "bazel-bin" / label[2:].replace(":", "/") for label in labels]
    return sum(map(run_catch2, programs), Counts())


def run_go_module(folder: str, *flags: str, gogc: str = "100") -> Counts:
    # Go's cache does not know that results depend on the library, hence -count. The compiler must
    # not get GOGC, hence -exec.
    command = ["go", "test", *flags, "-count=1", "-json", f"-exec=env GOGC={gogc}", "./..."]
    result = subprocess.run(command, cwd=ROOT / folder, stdout=subprocess.PIPE, text=True)
    events = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    outcomes = {"pass": "passed", "fail": "failed", "skip": "skipped"}
    counts = Counts(
        outcomes[event["Action"]]
        for event in events
        if event["Action"] in outcomes and "/" not in event.get("Test", "/")
    )
    if result.returncode != 0:
        print("".join(event.get("Output", "") for event in events))
    print(f"{' '.join((folder, *flags))}: {describe(counts)}", flush=True)
    return with_exit_status(counts, result.returncode)


def run_go() -> Counts:
    return (
        run_go_module("bindings/go", "-race", gogc="1")
        # These count allocations, which the race detector disturbs.
        + run_go_module("bindings/go", "-run=Memory|CrossesIntoC")
        + run_go_module("examples/server")
    )


def run_pytest(folders: tuple[str, ...]) -> Counts:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-rfEs", f"--junitxml={report}"]
        result = subprocess.run(
            [*command, *folders], cwd=ROOT, stdout=subprocess.PIPE, text=True, errors="replace"
        )
        print(f"pytest {' '.join(folders)}:\n{result.stdout}", flush=True)
        counts = Counts()
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            marks = {child.tag for child in case}
            failed = marks & {"failure", "error"}
            counts["failed" if failed else "skipped" if "skipped" in marks else "passed"] += 1
    return with_exit_status(counts, result.returncode)


def run_python() -> Counts:
    print("Running pytest, which takes some minutes...", flush=True)
    with ThreadPoolExecutor() as pool:
        return sum(pool.map(run_pytest, PYTEST_HALVES), Counts())


def describe(counts: Counts) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def main(names: list[str]) -> int:
    suites = {"native": run_native, "go": run_go, "python": run_python}
    if unknown := set(names) - set(suites):
        sys.exit(f"There is no suite {unknown.pop()!r}; the suites are {', '.join(suites)}.")
    total = sum((suites[name]() for name in names or suites), Counts())
    print(describe(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
