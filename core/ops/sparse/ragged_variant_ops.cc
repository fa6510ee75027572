// Ragged tensors packed into variants, which is how they pass through tf.map_fn and tensor lists.
#include "core/ops/array/indexing.h"
#include "core/ops/op.h"
#include "core/ops/sparse/row_splits.h"
#include "core/ops/state/variant_math.h"

namespace tenon {
namespace {

struct RaggedValue final : Differentiable {
  static constexpr std::string_view kKind = "ragged tensor";

  RaggedValue(std::vector<Tensor> splits, Tensor values)
      : splits(std::move(splits)), values(std::move(values)) {}

  std::string_view kind() const override { return kKind; }

  ObjectRef Plus(const Differentiable& other) const override {
    const auto& addend = static_cast<const RaggedValue&>(other);
    Require(std::ranges::equal(splits, addend.splits, Identical),
            "cannot add ragged tensors whose row splits differ");
    return std::make_shared<RaggedValue>(splits, AddTensors(values, addend.values));
  }

  ObjectRef ZerosLike() const override {
    return std::make_shared<RaggedValue>(splits, ZerosLikeTensor(values));
  }

  // The rows that splits[level] makes; one level further down, the values.
  int64_t RowsAt(size_t level) const {
    return level < splits.size() ? splits[level].size() - 1 : values.dim(0);
  }

  void Check() const {
    for (size_t level = 0; level < splits.size(); ++level) {
      CheckRowSplitsWithin(Indices(splits[level]), RowsAt(level + 1), "splits");
    }
  }

  ObjectRef Row(int64_t row) const {
    Shape shape = values.shape().Sub(1);
    const int64_t item_size = shape.num_elements();
    int64_t begin = row;
    int64_t end = row + 1;
    std::vector<Tensor> row_splits;
    for (const Tensor& level : splits) {
      const Indices in(level);
      if (&level != splits.data()) {
        IndexWriter out(row_splits.emplace_back(level.dtype(), Shape{end - begin + 1}));
        for (int64_t i = begin; i <= end; ++i) out.Append(in[i] - in[begin]);
      }
      begin = in[begin];
      end = in[end];
    }
    if (!splits.empty()) shape.Insert(0, end - begin);
    return std::make_shared<RaggedValue>(std::move(row_splits),
                                         values.Slice(begin * item_size, shape));
  }

  std::vector<Tensor> splits;
  Tensor values;
};

void ToVariantShape(ShapeContext& c) {
  const int levels = c.num_inputs() - 1;
  for (int i = 0; i < levels; ++i) c.InputWithRank(i, 1);
  c.InputWithMinRank(levels, 1);
  if (!c.attrs().Bool("batched_input")) return c.SetOutput(0, {});
  const Dim length = c.Input(0).dim(0);
  Require(levels == 0 || length != 0, "row splits cannot be empty");
  c.SetOutput(0, {levels == 0 || length < 0 ? length : length - 1});
}

void ToVariant(Step& s) {
  const int levels = s.num_inputs() - 1;
  std::vector<Tensor> splits;
  for (int i = 0; i < levels; ++i) splits.push_back(s.input(i));
  const auto whole = std::make_shared<RaggedValue>(std::move(splits), s.input(levels));
  whole->Check();
  Tensor& out = s.output(0);
  for (int64_t row = 0; row < out.size(); ++row) {
    out.data<ObjectRef>()[row] = out.rank() == 0 ? whole : whole->Row(row);
  }
}

// The ragged rank of each encoded tensor.
int64_t InnerLevels(const OpContext& c, int outer_rank) {
  const int64_t given = c.attrs().Int("input_ragged_rank");
  const int64_t total = c.num_outputs() - 1;
  // Tensors with no ragged dimension may also be stacked into another such.
  if (total == 0 && given <= 0 && outer_rank == 1) return 0;
  Require(total >= outer_rank && (given == -1 || given == total - outer_rank),
          "output_ragged_rank is ", total, ", but must be input_ragged_rank, ", given,
          ", plus the rank of encoded_ragged, ", outer_rank);
  return total - outer_rank;
}

void FromVariantShape(ShapeContext& c) {
  for (int i = 0; i + 1 < c.num_outputs(); ++i) c.SetOutput(i, {kUnknownDim});
}

using Parts = std::vector<const RaggedValue*>;

Parts Unpack(const Step& s, int64_t levels, DType splits_dtype, DType values_dtype) {
  Parts parts;
  for (const ObjectRef& element : s.input(0).values<ObjectRef>()) {
    const auto* part = dynamic_cast<const RaggedValue*>(element.get());
    Require(part != nullptr, "element ", parts.size(), " does not hold a ragged tensor");
    Require(std::ssize(part->splits) == levels && part->values.dtype() == values_dtype &&
                (levels == 0 || part->splits[0].dtype() == splits_dtype),
            "element ", parts.size(), " should have ", values_dtype, " values and ", levels, " ",
            splits_dtype, " row splits, but has ", part->values, " and ", part->splits.size());
    parts.push_back(part);
  }
  return parts;
}

// Puts the parts' values one after another, along a new first axis or along their own.
void JoinValues(Step& s, const Parts& parts, bool on_new_axis) {
  const auto item_of = [&](const RaggedValue* part) {
    return part->values.shape().Sub(on_new_axis ? 0 : 1);
  };
  const Shape item = parts.empty() ? Shape{} : item_of(parts[0]);
  int64_t total = 0;
  for (const RaggedValue* part : parts) {
    Require(item_of(part) == item, "cannot stack values of shapes ", item, " and ", item_of(part));
    total = CheckedAdd(total, on_new_axis ? 1 : part->values.dim(0));
  }
  std::byte* to = s.Allocate(s.num_outputs() - 1, Concat({total}, item)).data();
  for (const RaggedValue* part : parts) {
    CopyElements(part->values.dtype(), to, part->values.data(), part->values.size());
    to += part->values.bytes();
  }
}

void Stack(Step& s, const Parts& parts, int64_t levels) {
  if (s.num_outputs() == 1) return JoinValues(s, parts, /*on_new_axis=*/true);
  int output = WriteUniformSplits(s, s.input(0).shape());
  IndexWriter outer(s.Allocate(output++, {std::ssize(parts) + 1}));
  int64_t rows = 0;
  outer.Append(0);
  for (const RaggedValue* part : parts) outer.Append(rows = CheckedAdd(rows, part->RowsAt(0)));
  for (int64_t level = 0; level < levels; ++level) {
    int64_t length = 1;
    for (const RaggedValue* part : parts) length += part->RowsAt(level);
    IndexWriter out(s.Allocate(output++, {length}));
    int64_t end = 0;
    out.Append(0);
    for (const RaggedValue* part : parts) {
      const Indices splits(part->splits[level]);
      for (int64_t i = 1; i < splits.size(); ++i) out.Append(end += splits[i] - splits[i - 1]);
    }
  }
  JoinValues(s, parts, /*on_new_axis=*/false);
}

Kernel FromVariantCpu(const BindContext& c) {
  return [levels = InnerLevels(c, c.shape(0).rank()), splits_dtype = c.attrs().Type("Tsplits"),
          values_dtype = c.output_dtype(c.num_outputs() - 1)](Step& s) {
    const Parts parts = Unpack(s, levels, splits_dtype, values_dtype);
    if (s.input(0).rank() > 0) return Stack(s, parts, levels);
    int output = 0;
    for (const Tensor& splits : parts[0]->splits) s.SetOutput(output++, splits);
    s.SetOutput(output, parts[0]->values);
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "RaggedTensorToVariant(rt_nested_splits: RAGGED_RANK*Tsplits, "
                  "rt_dense_values: Tvalues) -> (encoded_ragged: variant)",
     .attrs = "RAGGED_RANK: int >= 0; Tvalues: type; Tsplits: {int32, int64} = int64; "
              "batched_input: bool",
     .shape = ToVariantShape,
     .cpu = Always<ToVariant>,
     .kept_inputs = "rt_nested_splits, rt_dense_values"},
    {.signature =
         "RaggedTensorFromVariant(encoded_ragged: variant) -> "
         "(output_nested_splits: output_ragged_rank*Tsplits, output_dense_values: Tvalues)",
     .attrs = "input_ragged_rank: int >= -1; output_ragged_rank: int >= 0; Tvalues: type; "
              "Tsplits: {int32, int64} = int64",
     .shape = FromVariantShape,
     .cpu = FromVariantCpu},
};

}  // namespace

OpList RaggedVariantOps() { return kOps; }

}  // namespace tenon
