"""Times sharded training on a local Ray beside the same training in one process."""

from __future__ import annotations

import json
import sys

import provision
from python_api import start
from report import rounded

HEADING = """### Sharded training of a DLRM-style model, at batch 4,096

| Workers | Shards | Step, ms | In one process, ms | Ratio | On the wire, MB a step \
| Idle shard, MB | Trained shard, MB |
|---|---|---|---|---|---|---|---|
"""


def measure(rounds: int) -> str:
    """Returns Markdown."""
    print("Timing sharded training...", file=sys.stderr)
    process = start("tenon", "0", str(provision.HERE / "sharded_steps.py"), str(rounds))
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"{process.args!r} failed")
    results = json.loads(output.splitlines()[-1])
    table = HEADING
    for workers, shards, found in results:
        times = found["step"], found["local"], found["step"] / found["local"]
        sizes = (found[name] / 1e6 for name in ("wire", "idle", "trained"))
        table += f"| {workers} | {shards} | {' | '.join(map(rounded, (*times, *sizes)))} |\n"
    row = rounded(results[0][2]["row"])
    return f"{table}\n- A shard's bytes for each row of 16 floats, with Adagrad's slot: {row}\n"
