"""Classifies handwritten digits that the model never saw in training."""

import json
from pathlib import Path

import numpy as np

import tenon

HERE = Path(__file__).parent


def main() -> None:
    samples = json.loads((HERE / "samples.json").read_text())
    pixels = np.array([sample["pixels"] for sample in samples], np.float32)

    model = tenon.saved_model.load(HERE / "model")
    probabilities = model.signatures["serving_default"](pixels=pixels)["probabilities"].numpy()

    print("Handwritten digits, from Python\nlabel  predicted  confidence")
    for sample, row in zip(samples, probabilities):
        print(f"{sample['label']:5}  {row.argmax():9}  {row.max():10.1%}")


if __name__ == "__main__":
    main()
