"""Trains the demo's model, and writes it with a few digits that it has never seen.

It needs TensorFlow and scikit-learn. README.md credits the data.
"""

import json
import shutil
from pathlib import Path

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    train_x, test_x, train_y, test_y = train_test_split(
        digits.images.astype("float32"), digits.target, test_size=0.2, random_state=0
    )

    model = keras.Sequential(
        [
            keras.Input((8, 8), name="pixels"),
            keras.layers.Reshape((8, 8, 1)),
            keras.layers.Rescaling(1 / 16),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(24, 3, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(train_x, train_y, epochs=40, verbose=0)
    _, accuracy = model.evaluate(test_x, test_y, verbose=0)
    print(f"accuracy on {len(test_y)} held-out digits: {accuracy:.1%}")

    shutil.rmtree(HERE / "model", ignore_errors=True)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serving_default",
        lambda pixels: {"probabilities": model(pixels)},
        [keras.InputSpec(shape=(None, 8, 8), dtype="float32", name="pixels")],
    )
    archive.write_out(HERE / "model", verbose=False)

    samples = [
        json.dumps(
            {"label": int(label), "pixels": image.astype(int).tolist()}, separators=(",", ":")
        )
        for image, label in zip(test_x[:10], test_y)
    ]
    (HERE / "samples.json").write_text("[\n" + ",\n".join(samples) + "\n]\n")


if __name__ == "__main__":
    main()
