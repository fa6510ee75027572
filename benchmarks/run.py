"""Times Tenon beside ONNX Runtime, OpenVINO and libtensorflow, and prints Markdown tables.

Each engine runs in its own process on the same two cores, and is called through its C API from
one native loop. Engines take turns in short bursts, after their outputs have been checked.
libtensorflow runs with oneDNN on and off, and the better figure counts.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import checkpoints
import embeddings
import go_api
import loading
import numpy as np
import provision
import python_api
import sharded
import waits
from report import LABELS, Figure, Table

# With how many times the larger batch repeats the model's own.
MODELS = {"mlp": 256, "ranker": 8, "lstm": 32, "bert_mini": 8, "mobilenet_v2": 8, "resnet50": 4}
# Timed only when named. They show whether tuning for the six carries over.
OTHER_MODELS = ("gru", "wavenet", "unet", "efficientnet_b0", "densenet121")
PUBLIC_MODELS = ("guesslang", "tfx_taxi_estimator", "basic_pitch")
ONE_NODE = "one_node"
# Not models. Each takes a number of rounds, and returns Markdown.
SUITES = {
    "python": python_api.measure,
    "checkpoints": checkpoints.measure,
    "embeddings": embeddings.measure,
    "loading": loading.measure,
    "go": go_api.measure,
    "sharded": sharded.measure,
    "waits": waits.measure,
}
ONNX_PEERS = ("onnxruntime", "openvino")
MEASURES = ("latency", "batch", "throughput", "load")
CALLERS = (1, 2, 16)
BURST_SECONDS = 0.1
CALLS_PER_BURST = 4
PAUSE_SECONDS = 0.06  # Lets the last engine's threads stop spinning.


class Worker:
    """A worker.py process. Once it fails on a model, it sits that model out."""

    def __init__(self, engine: str, threads: int, onednn: str) -> None:
        self.engine, self.threads, self.onednn = engine, threads, onednn
        self.process: subprocess.Popen[str] | None = None
        self.error: str | None = None

    def start(self) -> subprocess.Popen[str]:
        arguments = (self.engine, provision.library_of(self.engine), self.threads)
        command = (sys.executable, provision.HERE / "worker.py", *arguments, provision.call_loop())
        return subprocess.Popen(
            list(map(str, command)),
            env=provision.ENVIRONMENT | {"TF_ENABLE_ONEDNN_OPTS": self.onednn},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if self.engine == "tenon" else subprocess.DEVNULL,
            text=True,
        )

    def ask(self, method: str, **arguments: Any) -> Any:
        if self.error:
            return None
        self.process = self.process or self.start()
        assert self.process.stdin and self.process.stdout
        time.sleep(PAUSE_SECONDS)
        print(json.dumps([method, arguments]), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline() or '{"error": "it crashed"}')
        if "error" in reply:
            self.error = reply["error"]
            self.stop()
        return reply.get("result")

    def stop(self) -> None:
        if self.process:
            self.process.communicate()
        self.process = None


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.rounds = 2 if options.quick else 6
        self.tables: dict[str, Table] = {}
        self.errors: dict[tuple[str, str], str] = {}
        self.workers = [
            Worker(engine, threads, onednn)
            for engine in dict.fromkeys(("tenon", *options.peers))
            for threads in options.threads
            for onednn in ("01" if engine == "libtensorflow" else "0")
        ]

    def table(self, title: str, higher_is_better: bool = False) -> Table:
        return self.tables.setdefault(title, Table(title, higher_is_better))

    def interleave(
        self, workers: list[Worker], rounds: int, method: str, **arguments: Any
    ) -> dict[Worker, list[float]]:
        samples: dict[Worker, list[float]] = collections.defaultdict(list)
        for _ in range(rounds):
            for worker in workers:
                samples[worker] += worker.ask(method, **arguments) or []
        return {worker: each for worker, each in samples.items() if not worker.error}

    def latency(self, name: str, workers: list[Worker], title: str, copies: int = 1) -> None:
        for worker in workers:
            worker.ask("prepare", copies=copies, callers=1)
        rounds = self.rounds if copies == 1 and not self.options.ops else max(2, self.rounds // 2)
        burst = {"min_passes": CALLS_PER_BURST if copies == 1 else 1, "seconds": BURST_SECONDS}
        for worker, samples in self.interleave(workers, rounds, "latencies", **burst).items():
            figure = Figure(*map(float, np.percentile(samples, (50, 99))))
            heading = f"{title} at {counted(worker.threads, 'thread')}: median (p99), ms"
            self.table(heading).add(name, worker.engine, figure)

    def throughput(self, name: str, workers: list[Worker], callers: int) -> None:
        """One caller has one thread. Several share the cores, as best suits each engine."""
        workers = [worker for worker in workers if callers > 1 or worker.threads == 1]
        for worker in workers:
            worker.ask("prepare", copies=1, callers=callers)
        cores = "one thread" if callers == 1 else "two cores"
        title = f"Throughput of {counted(callers, 'caller')} on {cores}: calls per second"
        rates = self.interleave(workers, self.rounds // 3 or 1, "throughput", seconds=0.2)
        for worker, samples in rates.items():
            self.table(title, True).add(name, worker.engine, Figure(statistics.mean(samples)))

    def load(self, name: str, folder: Path, workers: list[Worker]) -> None:
        """In fresh processes, with the files in the page cache."""
        readings = collections.defaultdict(list)
        for _ in range(self.rounds // 2):
            for worker in workers:
                fresh = Worker(worker.engine, worker.threads, worker.onednn)
                if reading := fresh.ask("open", folder=str(folder)):
                    readings[worker].append(reading)
                fresh.stop()
                worker.error = worker.error or fresh.error
        titles = {
            "load": "From loading the library to the first answer: ms",
            "memory": "Peak memory above the bare process: MB",
        }
        for worker, each in readings.items():
            for key, title in titles.items():
                median = statistics.median(reading[key] for reading in each)
                self.table(title).add(name, worker.engine, Figure(median))

    def measure(self, name: str, folder: Path) -> None:
        print(f"Timing {name}...", file=sys.stderr)
        is_ours = name in MODELS or name in OTHER_MODELS
        workers = [w for w in self.workers if is_ours or w.engine not in ONNX_PEERS]
        widest = [worker for worker in workers if worker.threads == max(self.options.threads)]
        is_model = is_ours or name in PUBLIC_MODELS
        measures = set(self.options.measures) if is_model else {"latency"}
        for worker in workers:
            worker.error = None
        if "load" in measures:
            self.load(name, folder, widest)
        for worker in workers if measures != {"load"} else ():
            worker.ask("open", folder=str(folder))
        if "latency" in measures:
            self.latency(name, workers, "Latency")
        if "batch" in measures and name in MODELS:
            self.latency(f"{name} x{MODELS[name]}", widest, "A larger batch", MODELS[name])
        for callers in CALLERS if "throughput" in measures and name in MODELS else ():
            self.throughput(name, workers, callers)
        self.errors |= {(name, worker.engine): worker.error for worker in workers if worker.error}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def chosen_cases(options: argparse.Namespace) -> dict[str, Path]:
    if options.ops:
        wanted = tuple(options.names or [""])
        return {name: at for name, at in provision.op_cases().items() if name.startswith(wanted)}
    cases = {}
    for name in options.names or (*MODELS, *PUBLIC_MODELS, ONE_NODE):
        if name in MODELS or name in OTHER_MODELS:
            cases[name] = provision.model(name, any(peer in ONNX_PEERS for peer in options.peers))
        elif name == ONE_NODE:
            cases[name] = provision.op_cases()[name]
        elif name in SUITES:
            continue
        elif name not in PUBLIC_MODELS:
            known = (*MODELS, *OTHER_MODELS, *PUBLIC_MODELS, ONE_NODE, *SUITES)
            sys.exit(f"{name} is not one of {', '.join(known)}")
        elif (provision.PUBLIC_MODELS / name).is_dir():
            cases[name] = provision.PUBLIC_MODELS / name
        else:
            print(f"Skipping {name}: it is not in {provision.PUBLIC_MODELS}", file=sys.stderr)
    return cases


def parse_options() -> argparse.Namespace:
    peers = [name for name in LABELS if name not in ("tenon", "tensorflow")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"models, or {', '.join(SUITES)}; with --ops, the starts of ops' names",
    )
    parser.add_argument("--ops", action="store_true", help="time single ops beside libtensorflow")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--threads", nargs="+", type=int, choices=(1, 2), default=(1, 2))
    parser.add_argument("--quick", action="store_true", help="take a third of the samples")
    parser.add_argument("--chart", type=Path, default=provision.HERE.parent / "dist/latency.svg")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    if not provision.library_of("tenon").exists():
        sys.exit(f"{provision.library_of('tenon')} is missing: run ./dev build")
    cases = chosen_cases(options)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    benchmark = Benchmark(options)
    for name, folder in cases.items():
        benchmark.measure(name, folder)
    for worker in benchmark.workers:
        worker.stop()
    averaged = [*cases] if options.ops else [*MODELS, *(f"{m} x{n}" for m, n in MODELS.items())]
    for table in benchmark.tables.values():
        print(table.markdown(averaged))
    for name, measure in SUITES.items():
        if not options.ops and name in (options.names or SUITES):
            print(measure(benchmark.rounds), flush=True)
    for (name, engine), error in benchmark.errors.items():
        print(f"- {LABELS[engine]} failed on {name}: {error}")
    latencies = [table for title, table in benchmark.tables.items() if title.startswith("Latency")]
    if latencies and not options.ops:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(latencies[0].svg())
    return int(any(engine == "tenon" for _, engine in benchmark.errors))


if __name__ == "__main__":
    sys.exit(main())
