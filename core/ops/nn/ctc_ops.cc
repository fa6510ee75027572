// The loss and the decoders of connectionist temporal classification.

#include "core/ops/nn/ctc.h"
#include "core/ops/nn/kernel_tools.h"
#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

// Of the logits: [time, batch, classes]. The last input has each sequence's length.
Shape LogitsShape(const ShapeContext& c) {
  Shape logits = c.InputWithRank(0, 3);
  logits[1] = ShapeContext::Merge(logits[1], c.InputWithRank(c.num_inputs() - 1, 1)[0],
                                  "the batch sizes of inputs and sequence_length");
  Require(!c.at_run_time() || logits.num_elements() > 0,
          "inputs must not be empty, but have shape ", logits);
  return logits;
}

// TensorFlow's loss and decoders differ in the code for a length that is too great.
std::span<const int32_t> CheckedLengths(const Step& s, Code too_long = Code::kFailedPrecondition) {
  const auto lengths = s.input(s.num_inputs() - 1).values<int32_t>();
  for (const int32_t length : lengths) {
    Require(length >= 0, "sequence_length must not be negative, but holds ", length);
    if (length > s.input(0).dim(0)) {
      Fail(too_long, "sequence_length holds ", length, ", but inputs have only ", s.input(0).dim(0),
           " times");
    }
  }
  return lengths;
}

CtcLogits SequenceOf(const Tensor& logits, int64_t index, int64_t length) {
  const int64_t classes = logits.dim(2);
  return {logits.data<double>() + index * classes, logits.dim(1) * classes, length, classes};
}

double NanosPerSequence(const Tensor& logits, int64_t work_per_time) {
  return 20 * static_cast<double>(logits.dim(0)) *
         static_cast<double>(logits.dim(2) + work_per_time);
}

void SetConverted(Step& s, int output, const Tensor& value) {
  s.SetOutput(output, ConvertedTo(s.output(output).dtype(), value));
}

void LossShape(ShapeContext& c) {
  const Shape logits = LogitsShape(c);
  RequireShape(c, 1, {c.InputWithRank(2, 1)[0], c.at_run_time() ? 2 : kUnknownDim});
  c.SetOutput(0, {logits[1]});
  c.SetOutput(1, logits);
}

// Splits the sparse labels by sequence.
std::vector<std::span<const int32_t>> LabelsBySequence(const Step& s) {
  std::vector<std::span<const int32_t>> labels(s.input(0).dim(1));
  const int64_t* indices = s.in<int64_t>(1);
  for (int64_t i = 0; i < s.input(2).size(); ++i) {
    const std::span<const int64_t> index(indices + 2 * i, 2);
    Require(index[0] >= 0 && index[0] < std::ssize(labels) && index[1] >= 0,
            "labels_indices holds ", index, ", which is outside a batch of ", labels.size());
    Require(i == 0 || std::ranges::lexicographical_compare(std::span(index.data() - 2, 2), index),
            "labels_indices must increase, but ", index, " is out of order or repeated");
    const int64_t count = std::ssize(labels[index[0]]);
    labels[index[0]] = std::span(s.in<int32_t>(2) + i - count, count + 1);
  }
  return labels;
}

// Labels from the blank up are padding, which may only come last.
std::vector<int32_t> CleanLabels(std::span<const int32_t> given, int64_t blank,
                                 bool collapse_repeated) {
  Require(!given.empty(), "every sequence needs a label, but one has none");
  std::vector<int32_t> labels;
  bool padded = false;
  for (const int32_t label : given) {
    padded |= label >= blank;
    if (label >= blank) continue;
    Require(label >= 0, "labels must not be negative, but one is ", label);
    Require(!padded, "label ", label, " follows a blank or higher one; the blank is ", blank);
    if (!collapse_repeated || labels.empty() || labels.back() != label) labels.push_back(label);
  }
  return labels;
}

Kernel LossCpu(const BindContext& c) {
  return [collapse = c.attrs().Bool("preprocess_collapse_repeated"),
          merge = c.attrs().Bool("ctc_merge_repeated"),
          ignore_longer = c.attrs().Bool("ignore_longer_outputs_than_inputs")](Step& s) {
    const auto lengths = CheckedLengths(s, Code::kInvalidArgument);
    const auto given = LabelsBySequence(s);
    const Tensor logits = ConvertedTo(DType::kDouble, s.input(0));
    Tensor losses = Tensor::Zeros(DType::kDouble, s.output(0).shape());
    Tensor gradient = Tensor::Zeros(DType::kDouble, logits.shape());
    const int64_t batch = std::ssize(lengths);
    ParallelFor(
        batch, NanosPerSequence(logits, 8 * s.input(2).size() / batch),
        [&](int64_t begin, int64_t end) {
          for (int64_t b = begin; b < end; ++b) {
            const CtcLogits sequence = SequenceOf(logits, b, lengths[b]);
            const auto labels = CleanLabels(given[b], sequence.classes - 1, collapse);
            if (std::ssize(given[b]) > sequence.times) {
              Require(ignore_longer, "sequence ", b, " has ", given[b].size(), " labels but only ",
                      sequence.times, " times; ignore_longer_outputs_than_inputs would skip it");
              continue;
            }
            losses.data<double>()[b] =
                CtcLoss(sequence, labels, merge, gradient.data<double>() + b * sequence.classes);
          }
        });
    SetConverted(s, 0, losses);
    SetConverted(s, 1, gradient);
  };
}

// The outputs are each path's indices, each path's values, each path's shape, and the scores.
void DecoderShape(ShapeContext& c) {
  const int paths = c.num_outputs() / 3;
  for (int i = 0; i < paths; ++i) {
    c.SetOutput(i, {kUnknownDim, 2});
    c.SetOutput(paths + i, {kUnknownDim});
    c.SetOutput(2 * paths + i, {2});
  }
  c.SetOutput(3 * paths, {LogitsShape(c)[1], paths});
}

// `decoded` has the paths of each sequence.
void WritePaths(const std::vector<std::vector<CtcPath>>& decoded, Step& s) {
  const int paths = s.num_outputs() / 3;
  const int64_t batch = std::ssize(decoded);
  Tensor scores(DType::kDouble, {batch, paths});
  for (int p = 0; p < paths; ++p) {
    int64_t total = 0;
    int64_t longest = 0;
    for (const auto& sequence : decoded) {
      total += std::ssize(sequence[p].labels);
      longest = std::max(longest, std::ssize(sequence[p].labels));
    }
    auto* indices = s.Allocate(p, {total, 2}).data<int64_t>();
    auto* values = s.Allocate(paths + p, {total}).data<int64_t>();
    for (int64_t b = 0; b < batch; ++b) {
      const CtcPath& path = decoded[b][p];
      scores.data<double>()[b * paths + p] = path.log_probability;
      values = std::ranges::copy(path.labels, values).out;
      for (int64_t i = 0; i < std::ssize(path.labels); ++i) {
        *indices++ = b;
        *indices++ = i;
      }
    }
    s.out<int64_t>(2 * paths + p)[0] = batch;
    s.out<int64_t>(2 * paths + p)[1] = longest;
  }
  SetConverted(s, 3 * paths, scores);
}

// The score is minus the sum of the chosen logits.
template <typename T>
CtcPath GreedyPath(const Tensor& logits, int64_t index, int64_t length, int64_t blank, bool merge) {
  const int64_t classes = logits.dim(2);
  CtcPath path{};
  int64_t previous = -1;
  for (int64_t t = 0; t < length; ++t) {
    const T* row = logits.data<T>() + (t * logits.dim(1) + index) * classes;
    const int64_t best = std::max_element(row, row + classes) - row;
    path.log_probability -= row[best];
    if (best != blank && !(merge && best == previous)) path.labels.push_back(best);
    previous = best;
  }
  return path;
}

Kernel GreedyCpu(const BindContext& c) {
  const int64_t classes = c.shape(0)[2];
  const int64_t blank = c.attrs().Int("blank_index");
  Require(blank >= -classes && blank < classes, "blank_index ", blank, " is out of range for ",
          classes, " classes");
  const auto decode = Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &GreedyPath<T>; });
  return [decode, blank = blank < 0 ? blank + classes : blank,
          merge = c.attrs().Bool("merge_repeated")](Step& s) {
    const auto lengths = CheckedLengths(s);
    const Tensor& logits = s.input(0);
    std::vector<std::vector<CtcPath>> decoded(lengths.size());
    ParallelFor(std::ssize(lengths), static_cast<double>(logits.dim(0) * logits.dim(2)),
                [&](int64_t begin, int64_t end) {
                  for (int64_t b = begin; b < end; ++b)
                    decoded[b].push_back(decode(logits, b, lengths[b], blank, merge));
                });
    WritePaths(decoded, s);
  };
}

Kernel BeamSearchCpu(const BindContext& c) {
  const int64_t width = c.attrs().Int("beam_width");
  const int64_t paths = c.attrs().Int("top_paths");
  Require(paths <= width, "top_paths ", paths, " is more than beam_width ", width);
  return [width, paths, merge = c.attrs().Bool("merge_repeated")](Step& s) {
    const auto lengths = CheckedLengths(s);
    const Tensor logits = ConvertedTo(DType::kDouble, s.input(0));
    std::vector<std::vector<CtcPath>> decoded(lengths.size());
    ParallelFor(
        std::ssize(lengths), NanosPerSequence(logits, std::min<int64_t>(width, INT32_MAX) * 4),
        [&](int64_t begin, int64_t end) {
          for (int64_t b = begin; b < end; ++b) {
            decoded[b] = CtcBeamSearch(SequenceOf(logits, b, lengths[b]), width, paths);
            Require(std::ssize(decoded[b]) == paths, "top_paths is ", paths, ", but sequence ", b,
                    " has only ", decoded[b].size(), " paths");
            if (!merge) continue;
            for (CtcPath& path : decoded[b])
              path.labels.erase(std::ranges::unique(path.labels).begin(), path.labels.end());
          }
        });
    WritePaths(decoded, s);
  };
}

#define SCORE_TYPE "T: {float32, float64} = float32"

constexpr OpSpec kOps[] = {
    {.signature = "CTCLoss(inputs: T, labels_indices: int64, labels_values: int32, "
                  "sequence_length: int32) -> (loss: T, gradient: T)",
     .attrs = "preprocess_collapse_repeated: bool = false; ctc_merge_repeated: bool = true; "
              "ignore_longer_outputs_than_inputs: bool = false; " SCORE_TYPE,
     .shape = LossShape,
     .cpu = LossCpu},
    {.signature = "CTCGreedyDecoder(inputs: T, sequence_length: int32) -> (decoded_indices: int64, "
                  "decoded_values: int64, decoded_shape: int64, log_probability: T)",
     .attrs = "merge_repeated: bool = false; blank_index: int = -1; " SCORE_TYPE,
     .shape = DecoderShape,
     .cpu = GreedyCpu},
    {.signature = "CTCBeamSearchDecoder(inputs: T, sequence_length: int32) -> (decoded_indices: "
                  "top_paths*int64, decoded_values: top_paths*int64, decoded_shape: "
                  "top_paths*int64, log_probability: T)",
     .attrs = "beam_width: int >= 1; top_paths: int >= 1; merge_repeated: bool = true; " SCORE_TYPE,
     .shape = DecoderShape,
     .cpu = BeamSearchCpu},
};

}  // namespace

OpList CtcOps() { return kOps; }

}  // namespace tenon
