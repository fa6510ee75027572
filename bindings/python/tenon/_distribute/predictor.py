"""Scoring a Ray Dataset with a SavedModel."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import ray

from tenon import dtypes, saved_model
from tenon._core.specs import TensorSpec
from tenon._distribute.messages import Array


def _reserved_cores() -> int | None:
    if not ray.is_initialized() or ray.get_runtime_context().get_actor_id() is None:
        return None
    cores: float = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    return math.ceil(cores)


def _fitted(column: Any, name: str, spec: TensorSpec) -> Array:
    """Parquet has no shapes: a row's tensor comes as a list, which may be flat or nested."""
    values = np.asarray(column)
    while values.dtype == object and values.size and np.ndim(values.flat[0]) > 0:
        try:
            values = np.stack(list(values.flat)).reshape(*values.shape, *np.shape(values.flat[0]))
        except ValueError:
            raise ValueError(f"the lists in the column {name!r} differ in length") from None
    if values.dtype == object and any(each is None for each in values.flat):
        raise ValueError(f"the column {name!r} has missing values")
    if spec.dtype is not dtypes.string:
        # Integers with gaps arrive as floats, and ids that wrap around would be other ids.
        with np.errstate(invalid="ignore"):
            converted = values.astype(spec.dtype.as_numpy_dtype, copy=False)
        if spec.dtype.is_integer and converted is not values and (converted != values).any():
            raise ValueError(f"the column {name!r} has values that are not {spec.dtype.name}")
        values = converted
    row = spec.shape[1:]
    if spec.shape.rank and values.ndim <= 2 and math.prod(values.shape[1:]) == row.num_elements():
        return values.reshape(len(values), *row)
    return values


class Predictor:
    """For `Dataset.map_batches`, which makes one in each actor: the model is loaded once there.

    Args:
        export_dir: A SavedModel that every node can read.
        signature: Its inputs are taken from the columns of the same names.
        columns: From an input's name to its column's, where they differ.
        outputs: The outputs to return as columns. The default is all.
        keep: The columns to pass through, such as a key.
        tags: As for `tf.saved_model.load`.
        threads: The default is the number of CPUs that Ray reserved for the actor.
    """

    def __init__(
        self,
        export_dir: str | os.PathLike[str],
        signature: str = saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY,
        *,
        columns: Mapping[str, str] | None = None,
        outputs: Iterable[str] | None = None,
        keep: Iterable[str] = (),
        tags: str | Iterable[str] | None = None,
        threads: int | None = None,
    ) -> None:
        threads = _reserved_cores() if threads is None else threads
        self._model = saved_model.load(export_dir, tags, threads=threads)
        self._signature = self._model.signatures[signature]
        self._inputs = self._signature.structured_input_signature[1]
        self._columns = {name: name for name in self._inputs} | dict(columns or {})
        known = self._signature.structured_outputs
        self._outputs, self._keep = _names(known if outputs is None else outputs), _names(keep)
        for kind, names, has in (
            ("input", self._columns, self._inputs),
            ("output", self._outputs, known),
        ):
            if unknown := set(names) - set(has):
                raise ValueError(
                    f"{signature!r} has no {kind} {min(unknown)!r}, only {sorted(has)}"
                )
        if both := set(self._keep) & set(self._outputs):
            raise ValueError(f"{min(both)!r} is both an output and a column to keep")

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Array]:
        """Takes and returns a batch in Ray's "numpy" format."""
        if missing := {*self._columns.values(), *self._keep} - set(batch):
            raise ValueError(f"the data has no column {min(missing)!r}, only {sorted(batch)}")
        inputs = {
            name: _fitted(batch[column], column, self._inputs[name])
            for name, column in self._columns.items()
        }
        found = self._signature(**inputs)
        result = {name: batch[name] for name in self._keep}
        rows = len(next(iter(batch.values())))
        for name in self._outputs:
            result[name] = np.asarray(found[name].numpy())
            if result[name].shape[:1] != (rows,):
                raise ValueError(
                    f"the output {name!r} has shape {result[name].shape} for {rows} rows; "
                    "name those with a value for each row in `outputs`"
                )
        return result


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
