"""Parsing serialised Example and SequenceExample messages."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.shapes import TensorShape
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops import array, creation, sparse
from tenon._ops.base import DTypeLike, Name, TensorLike, op_scope
from tenon._ops.casting import cast
from tenon._ops.ragged import RaggedTensor
from tenon.errors import UnimplementedError


class FixedLenFeature(NamedTuple):
    """A feature with one shape in every example. Without a default, it is required."""

    shape: Any
    dtype: DTypeLike
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of values of one shape, padded with `default_value` to the batch's longest."""

    shape: Any
    dtype: DTypeLike
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, parsed as a SparseTensor."""

    dtype: DTypeLike


class SparseFeature(NamedTuple):
    """A SparseTensor of `size`, with its indices and its values in separate features."""

    index_key: Any
    value_key: str
    dtype: DTypeLike
    size: Any
    already_sorted: bool = False


class RaggedFeature(NamedTuple):
    """Any number of values, parsed as a RaggedTensor. `partitions` must be empty."""

    dtype: DTypeLike
    value_key: str | None = None
    partitions: tuple[Any, ...] = ()
    row_splits_dtype: DTypeLike = dtypes.int32
    validate: bool = False


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


class _Request:
    """Features sorted into the dense, sparse and ragged keys that the ops take."""

    def __init__(self, features: Mapping[str, Any] | None, as_lists: bool = False) -> None:
        self.features = dict(sorted((features or {}).items()))
        self.dense: dict[str, Any] = {}
        self.sparse: dict[str, Any] = {}
        self.ragged: dict[str, RaggedFeature] = {}
        for key, feature in self.features.items():
            self._add(key, feature, as_lists)
        self.shapes = [
            TensorShape(
                [None] if not as_lists and isinstance(feature, FixedLenSequenceFeature) else []
            ).concatenate(TensorShape(feature.shape))
            for feature in self.dense.values()
        ]

    def _add(self, key: str, feature: Any, as_lists: bool) -> None:
        if isinstance(feature, VarLenFeature):
            self._add_sparse(key, feature.dtype)
        elif isinstance(feature, SparseFeature) and not as_lists:
            for index_key in _listed(feature.index_key):
                self._add_sparse(index_key, dtypes.int64)
            self._add_sparse(feature.value_key, feature.dtype)
        elif isinstance(feature, RaggedFeature):
            if feature.partitions:
                raise UnimplementedError(None, None, f"the RaggedFeature {key} has partitions")
            self.ragged[feature.value_key or key] = feature
        elif isinstance(feature, FixedLenSequenceFeature) or (
            isinstance(feature, FixedLenFeature) and not as_lists
        ):
            if feature.shape is None or not TensorShape(feature.shape).is_fully_defined():
                raise ValueError(
                    f"the feature {key} needs a fully known shape, not {feature.shape}"
                )
            if not as_lists and not getattr(feature, "allow_missing", True):
                raise ValueError(f"the FixedLenSequenceFeature {key} needs allow_missing=True here")
            self.dense[key] = feature
        else:
            raise ValueError(f"the feature {key} cannot be parsed as {feature!r} here")

    def _add_sparse(self, key: str, dtype: DTypeLike) -> None:
        if dtypes.as_dtype(self.sparse.setdefault(key, dtype)) != dtype:
            raise ValueError(f"the feature {key} is asked for with two dtypes")

    def defaults(self) -> list[Tensor]:
        tensors = []
        for feature in self.dense.values():
            value, is_padded = feature.default_value, isinstance(feature, FixedLenSequenceFeature)
            if value is None:
                tensors.append(creation.zeros([] if is_padded else [0], feature.dtype))
            else:
                shape = creation.shape_tensor([] if is_padded else TensorShape(feature.shape))
                tensors.append(array.reshape(convert_to_tensor(value, feature.dtype), shape))
        return tensors

    def keys(self, prefix: str = "") -> dict[str, Any]:
        groups = {"sparse": self.sparse, "dense": self.dense, "ragged": self.ragged}
        return {
            f"{prefix}{kind}_keys": convert_to_tensor(list(keys), dtypes.string)
            for kind, keys in groups.items()
        }

    def attrs(self, prefix: str = "") -> dict[str, Any]:
        return {
            f"{prefix}sparse_types": list(self.sparse.values()),
            f"{prefix}ragged_value_types": [each.dtype for each in self.ragged.values()],
            f"{prefix}ragged_split_types": [each.row_splits_dtype for each in self.ragged.values()],
            f"{prefix}dense_shapes": self.shapes,
        }

    def results(self, sparse_parts: Any, dense: Any, ragged: Any) -> dict[str, Any]:
        found = dict(zip(self.dense, dense))
        lists = {key: SparseTensor(*parts) for key, parts in zip(self.sparse, zip(*sparse_parts))}
        rows = dict(zip(self.ragged, ragged))
        for key, feature in self.features.items():
            if isinstance(feature, VarLenFeature):
                found[key] = lists[key]
            elif isinstance(feature, SparseFeature):
                ids = [lists[index_key] for index_key in _listed(feature.index_key)]
                found[key] = merge(
                    ids, lists[feature.value_key], feature.size, feature.already_sorted
                )
            elif isinstance(feature, RaggedFeature):
                found[key] = rows[feature.value_key or key]
        return found


def merge(ids: Any, values: SparseTensor, sizes: Any, already_sorted: bool) -> SparseTensor:
    """`values`, with the last axis of their indices replaced by one axis for each of `ids`."""
    columns = [cast(each.values, dtypes.int64)[:, None] for each in _listed(ids)]
    indices = array.concat([values.indices[:, :-1], *columns], 1)
    shape = array.concat([values.dense_shape[:-1], cast(_listed(sizes), dtypes.int64)], 0)
    merged = SparseTensor(indices, values.values, shape)
    return merged if already_sorted else sparse.reorder(merged)


def _names(names: TensorLike) -> Tensor:
    return convert_to_tensor([] if names is None else names, dtypes.string)


def parse_example(
    serialized: TensorLike,
    features: Mapping[str, Any],
    example_names: TensorLike = None,
    name: Name = None,
) -> dict[str, Any]:
    """The tensors that `features` describes, from one Example or a vector of them."""
    if not features:
        raise ValueError("features must not be empty")
    request = _Request(features)
    with op_scope(name, "ParseExample"):
        serialized = convert_to_tensor(serialized, dtypes.string)
        if request.ragged and serialized.shape.rank is None:
            raise ValueError("ragged features need to know the rank of serialized")
        *sparse_parts, dense, values, splits = raw_ops.ParseExampleV2(
            serialized=serialized,
            names=_names(example_names),
            dense_defaults=request.defaults(),
            num_sparse=len(request.sparse),
            **request.keys(),
            **request.attrs(),
        )
        ragged = values if serialized.shape.rank == 0 else map(RaggedTensor, values, splits)
        return request.results(sparse_parts, dense, ragged)


def _scalar(serialized: TensorLike) -> Tensor:
    tensor = convert_to_tensor(serialized, dtypes.string)
    if tensor.shape.rank not in (0, None):
        raise ValueError(f"serialized must be a scalar, but has shape {tensor.shape}")
    return tensor if tensor.shape.rank == 0 else array.ensure_shape(tensor, [])


def parse_single_example(
    serialized: TensorLike,
    features: Mapping[str, Any],
    example_names: TensorLike = None,
    name: Name = None,
) -> dict[str, Any]:
    """`parse_example` of a scalar, whose results have no batch axis."""
    return parse_example(_scalar(serialized), features, example_names, name or "ParseSingleExample")


def parse_sequence_example(
    serialized: TensorLike,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_names: TensorLike = None,
    name: Name = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Tensor]]:
    """The context and the feature lists of SequenceExamples, and the dense lists' lengths."""
    if not (context_features or sequence_features):
        raise ValueError("give context_features or sequence_features")
    context, lists = _Request(context_features), _Request(sequence_features, as_lists=True)
    with op_scope(name, "ParseSequenceExample"):
        serialized = convert_to_tensor(serialized, dtypes.string)
        may_lack = [feature.allow_missing for feature in lists.dense.values()]
        outputs: Any = raw_ops.ParseSequenceExampleV2(
            serialized=serialized,
            debug_name=_names(example_names),
            context_dense_defaults=context.defaults(),
            feature_list_dense_missing_assumed_empty=convert_to_tensor(may_lack, dtypes.bool),
            feature_list_dense_types=[feature.dtype for feature in lists.dense.values()],
            Ncontext_sparse=len(context.sparse),
            Nfeature_list_sparse=len(lists.sparse),
            Nfeature_list_dense=len(lists.dense),
            **context.keys("context_"),
            **context.attrs("context_"),
            **lists.keys("feature_list_"),
            **lists.attrs("feature_list_"),
        )
        context_rows, context_splits = outputs[4:6]
        dense, lengths, values, outer, inner = outputs[9:]
        steps = list(map(RaggedTensor, values, inner))
        if serialized.shape.rank != 0:
            context_rows = map(RaggedTensor, context_rows, context_splits)
            steps = list(map(RaggedTensor, steps, outer))
        return (
            context.results(outputs[:3], outputs[3], context_rows),
            lists.results(outputs[6:9], dense, steps),
            dict(zip(lists.dense, lengths)),
        )


def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_name: TensorLike = None,
    name: Name = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context and the feature lists of one SequenceExample."""
    features = context_features, sequence_features
    return parse_sequence_example(_scalar(serialized), *features, example_name, name)[:2]
