"""Scores Parquet files of handwritten digits with a SavedModel, on Ray Data."""

import argparse
import json
import os
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import ray

from tenon import distribute

DIGITS = Path(__file__).resolve().parent.parent / "digits"


def write_samples(folder: Path, files: int = 4) -> None:
    samples = json.loads((DIGITS / "samples.json").read_text())
    for index in range(files):
        pq.write_table(pa.Table.from_pylist(samples), folder / f"digits-{index}.parquet")


def score(source: Path, target: Path, actors: int) -> None:
    scores = ray.data.read_parquet(str(source)).map_batches(
        distribute.Predictor,
        fn_constructor_args=[DIGITS / "model"],
        fn_constructor_kwargs={"outputs": ["probabilities"], "keep": ["label"]},
        compute=ray.data.ActorPoolStrategy(size=actors),
        batch_size=1024,
    )
    scores.write_parquet(str(target))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a folder for the scores")
    parser.add_argument("--input", type=Path, help="Parquet files with `pixels` and `label`")
    parser.add_argument("--address", help="a Ray cluster; by default, a local Ray starts")
    parser.add_argument("--actors", type=int, default=1)
    options = parser.parse_args()
    if options.address and not options.input:
        parser.error("--address needs an --input that every node can read")

    if options.address:
        distribute.init(options.address)
    else:
        # By default, Ray starts eight processes just to read the files' footers.
        os.environ.setdefault("RAY_DATA_PARQUET_FOOTER_NUM_ACTORS", "1")
        # Reading and writing need a CPU beside those of the actors.
        distribute.init(num_cpus=options.actors + 1, object_store_memory=200 << 20)
    with tempfile.TemporaryDirectory() as samples:
        if not options.input:
            write_samples(Path(samples))
        score((options.input or Path(samples)).resolve(), options.output.resolve(), options.actors)
    distribute.shutdown()
    rows = sum(pq.read_metadata(file).num_rows for file in options.output.glob("*.parquet"))
    print(f"{options.output} has {rows} scores")


if __name__ == "__main__":
    main()
