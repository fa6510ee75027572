// _Attention stands for
//   Einsum(mix_equation, Softmax(Einsum(score_equation, query, key) * scale + mask), value)
// where `masks` holds the mask if there is one.
#include <optional>

#include "core/cpu/attention.h"
#include "core/ops/contraction/einsum_equation.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

constexpr int kOut = LoopAxis::kOut;
constexpr int kMask = 3;

Shape ScoresShape(const Attrs& attrs, const Shape& query, const Shape& key) {
  return EinsumEquation(attrs.String("score_equation")).OutputShape(std::array{query, key});
}

void AttentionShape(ShapeContext& c) {
  Require(c.num_inputs() <= kMask + 1, "there may be one mask, but there are ",
          c.num_inputs() - kMask);
  Shape scores = ScoresShape(c.attrs(), c.Input(0), c.Input(1));
  if (c.num_inputs() > kMask) scores = BroadcastShapes(scores, c.Input(kMask));
  c.SetOutput(
      0,
      EinsumEquation(c.attrs().String("mix_equation")).OutputShape(std::array{scores, c.Input(2)}));
}

// One axis of the scores, as each of the two products and the mask see it.
struct ScoreAxis {
  LoopAxis first;
  LoopAxis second;
  int64_t mask_stride = 0;
};

// Removes the axis for which `is_wanted` holds. It has length one if there is none.
LoopAxis Extract(std::vector<LoopAxis>& axes, FunctionRef<bool(const LoopAxis&)> is_wanted) {
  const auto found = std::ranges::find_if(axes, is_wanted);
  if (found == axes.end()) return {};
  const LoopAxis axis = *found;
  axes.erase(found);
  return axis;
}

// Attention as a loop over heads, of which one list steps through the query, the key and the mask,
// and the other through the value and the output.
struct Heads {
  Attention::Shape shape;
  int query;  // The input, which is whichever of the first two lacks the scores' last axis.
  std::vector<LoopAxis> first;
  std::vector<LoopAxis> second;
};

// Nothing if the shapes or the equations are not those of ordinary attention.
std::optional<Heads> FindHeads(const BindContext& c) {
  const Shape scores = ScoresShape(c.attrs(), c.shape(0), c.shape(1));
  const Shape mask = c.num_inputs() > kMask ? c.shape(kMask) : Shape{};
  if (scores.rank() < 2 || scores.dim(-1) < 2 || c.shape(0).num_elements() == 0 ||
      c.shape(1).num_elements() == 0 || BroadcastShapes(scores, mask) != scores) {
    return std::nullopt;
  }
  std::vector<LoopAxis> first = EinsumEquation(c.attrs().String("score_equation"))
                                    .LoopAxes(std::array{c.shape(0), c.shape(1)}, scores);
  std::vector<LoopAxis> second = EinsumEquation(c.attrs().String("mix_equation"))
                                     .LoopAxes(std::array{scores, c.shape(2)}, c.output_shape(0));
  for (auto* axes : {&first, &second}) {
    std::erase_if(*axes, [](const LoopAxis& axis) { return axis.size == 1; });
  }
  const Shape strides = BroadcastingStrides(scores);
  const Shape mask_strides =
      BroadcastingStrides(Concat(Shape::Filled(scores.rank() - mask.rank(), 1), mask));
  std::vector<ScoreAxis> axes(scores.rank());
  for (int i = 0; i < scores.rank(); ++i) {
    if (scores[i] == 1) continue;
    axes[i] = {Extract(first, [&](const LoopAxis& a) { return a.strides[kOut] == strides[i]; }),
               Extract(second, [&](const LoopAxis& a) { return a.strides[0] == strides[i]; }),
               mask_strides[i]};
    const bool is_summed = axes[i].second.strides[kOut] == 0;
    if (axes[i].first.size != scores[i] || axes[i].second.size != scores[i] ||
        is_summed != (i == scores.rank() - 1)) {
      return std::nullopt;
    }
  }
  const ScoreAxis column = axes.back();
  const ScoreAxis row = axes[axes.size() - 2];
  axes.resize(axes.size() - 2);
  const int query = column.first.strides[0] == 0 ? 0 : 1;
  const int key = 1 - query;
  const LoopAxis depth = Extract(first, [&](const LoopAxis& a) {
    return a.strides[query] == 1 && a.strides[key] != 0 && a.strides[kOut] == 0;
  });
  const LoopAxis width =
      Extract(second, [](const LoopAxis& a) { return a.strides[0] == 0 && a.strides[kOut] == 1; });
  if (!first.empty() || !second.empty() || column.first.strides[query] != 0 ||
      row.first.strides[key] != 0 || row.second.strides[1] != 0 ||
      c.output_shape(0).num_elements() != scores.Sub(0, -1).num_elements() * width.size) {
    return std::nullopt;
  }
  const int64_t length = column.first.size;
  Heads heads = {{{row.first.size, length, depth.size, row.first.strides[query], 1,
                   depth.strides[key], column.first.strides[key]},
                  {row.first.size, width.size, length, length, 1, column.second.strides[1],
                   width.strides[1], row.second.strides[kOut]},
                  c.attrs().Float("scale"),
                  row.mask_stride,
                  column.mask_stride},
                 query,
                 {},
                 {}};
  for (const ScoreAxis& axis : axes) {
    heads.first.push_back(
        {axis.first.size, {axis.first.strides[query], axis.first.strides[key], axis.mask_stride}});
    heads.second.push_back(axis.second);
  }
  return heads;
}

void RunHeads(Step& s, const Heads& heads, const Attention& attention) {
  // Fewer rows would not make up for packing the keys and values again.
  constexpr int64_t kMinRows = 32;
  const GemmShape& scores = heads.shape.scores;
  const int64_t count = CountIterations(heads.first);
  const double nanos = static_cast<double>(count * scores.columns * (scores.rows + 8)) *
                       (0.5 + 0.022 * static_cast<double>(scores.depth + heads.shape.mix.columns));
  const int64_t threads = nanos < 8'000 ? 1 : ThreadLimit();
  const int64_t parts = count % threads == 0 || count >= 8 * threads
                            ? 1
                            : std::clamp<int64_t>(scores.rows / kMinRows, 1, threads);
  const int64_t items = count * parts;
  const int64_t tasks = threads == 1 ? 1 : std::min(items, 8 * threads);
  float* scratch = s.Scratch<float>(attention.scratch_size() * threads);
  ParallelTasks(tasks, [&](int64_t task, int worker) {
    for (int64_t item = items * task / tasks; item < items * (task + 1) / tasks; ++item) {
      const auto [query, key, mask] = OffsetsAt(heads.first, item / parts);
      const auto [unused, value, out] = OffsetsAt(heads.second, item / parts);
      const int64_t part = item % parts;
      attention.Run(
          {s.in<float>(heads.query) + query, s.in<float>(1 - heads.query) + key,
           s.in<float>(2) + value, s.num_inputs() > kMask ? s.in<float>(kMask) + mask : nullptr,
           s.out<float>(0) + out},
          scores.rows * part / parts, scores.rows * (part + 1) / parts,
          scratch + worker * attention.scratch_size());
    }
  });
}

Kernel AttentionCpu(const BindContext& c) {
  if (std::optional<Heads> heads = FindHeads(c)) {
    const Attention attention(heads->shape);
    return [attention, heads = std::move(*heads)](Step& s) { RunHeads(s, heads, attention); };
  }
  return [&attrs = c.attrs()](Step& s) {
    Tensor value =
        CallOp1("Einsum", {s.input(0), s.input(1)}, {{"equation", attrs.Get("score_equation")}});
    value = CallOp1("Mul", {value, Tensor::Scalar(attrs.Float("scale"))});
    if (s.num_inputs() > kMask) value = CallOp1("AddV2", {value, s.input(kMask)});
    value = CallOp1("Einsum", {CallOp1("Softmax", {value}), s.input(2)},
                    {{"equation", attrs.Get("mix_equation")}});
    CopyElements(DType::kFloat, s.out(0), value.data(), value.size());
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "_Attention(query: float32, key: float32, value: float32, masks: N*float32) "
                  "-> (output: float32)",
     .attrs = "score_equation: string; mix_equation: string; scale: float; N: int >= 0",
     .shape = AttentionShape,
     .cpu = AttentionCpu},
};

}  // namespace

OpList AttentionOps() { return kOps; }

}  // namespace tenon
