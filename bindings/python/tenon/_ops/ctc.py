"""Connectionist temporal classification: losses and decoders for unaligned sequences."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops import array, indexing
from tenon._ops.base import Name, TensorLike, dim_of, op_scope, with_shape
from tenon._ops.casting import cast
from tenon._ops.creation import sequence_mask
from tenon._ops.ragged import RaggedTensor
from tenon._ops.reductions import reduce_sum


def loss_with_last_blank(labels: Any, logits: Tensor, lengths: TensorLike, **attrs: Any) -> Tensor:
    """The loss of time-major logits whose last class is the blank."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"labels must be a SparseTensor, not {type(labels).__name__}")
    loss, _ = raw_ops.CTCLoss(
        inputs=cast(logits, dtypes.float32) if logits.dtype.size < 4 else logits,
        labels_indices=labels.indices,
        labels_values=cast(labels.values, dtypes.int32),
        sequence_length=cast(lengths, dtypes.int32),
        **attrs,
    )
    return cast(loss, logits.dtype)


def ctc_loss(
    labels: Any,
    logits: TensorLike,
    label_length: TensorLike,
    logit_length: TensorLike,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
    name: Name = None,
) -> Tensor:
    """The negative log-probability of each label sequence, over all of its alignments.

    Dense labels have the blank at 0 by default. Sparse ones need `blank_index`.
    """
    with op_scope(name, "ctc_loss"):
        if not isinstance(labels, SparseTensor):
            labels = RaggedTensor.from_tensor(labels, label_length).to_sparse()
            blank_index = blank_index or 0
        elif blank_index is None:
            raise ValueError("sparse labels need a blank_index")
        x = convert_to_tensor(logits)
        if not logits_time_major:
            x = array.transpose(x, [1, 0, 2])
        blank = blank_index % dim_of(x, 2)
        x = array.concat([x[:, :, :blank], x[:, :, blank + 1 :], x[:, :, blank : blank + 1]], 2)
        values = cast(labels.values, dtypes.int32)
        labels = labels.with_values(indexing.where(values < blank, values, values - 1))
        return loss_with_last_blank(labels, x, logit_length)


def ctc_greedy_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    merge_repeated: bool = True,
    blank_index: int | None = None,
) -> tuple[list[SparseTensor], Tensor]:
    """A list with the labels of the best class at each step, and their negative summed logits."""
    indices, values, shape, scores = raw_ops.CTCGreedyDecoder(
        inputs=inputs,
        sequence_length=sequence_length,
        merge_repeated=merge_repeated,
        blank_index=blank_index,
    )
    return [SparseTensor(indices, values, shape)], scores


def beam_search(inputs: Any, lengths: Any, **attrs: Any) -> tuple[list[SparseTensor], Tensor]:
    *paths, scores = raw_ops.CTCBeamSearchDecoder(inputs=inputs, sequence_length=lengths, **attrs)
    return [SparseTensor(*path) for path in zip(*paths)], scores  # type: ignore[return-value,unused-ignore]


def ctc_beam_search_decoder(
    inputs: TensorLike, sequence_length: TensorLike, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The `top_paths` likeliest label sequences, and their log-probabilities. The blank is last."""
    attrs = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": False}
    return beam_search(inputs, sequence_length, **attrs)


def collapse_repeated(
    labels: TensorLike, seq_length: TensorLike, name: Name = None
) -> tuple[Tensor, Tensor]:
    """Merges each run of equal labels into one. Gives the zero-padded rows and their lengths."""
    with op_scope(name, "collapse_repeated_labels"):
        labels, lengths = convert_to_tensor(labels), convert_to_tensor(seq_length)
        changes = raw_ops.NotEqual(x=labels[:, 1:], y=labels[:, :-1])
        kept = array.pad(changes, [[0, 0], [1, 0]], constant_values=True)
        kept &= sequence_mask(lengths, dim_of(labels, 1))
        kept = with_shape(kept, [None, None])
        counts = reduce_sum(cast(kept, dtypes.int64), 1)
        rows = RaggedTensor.from_row_lengths(indexing.boolean_mask(labels, kept), counts)
        return rows.to_tensor(), cast(counts, lengths.dtype)
