// The statistics are matched op by op. What follows them is expanded into a sum of products of the
// input x, its mean m and the inverse deviation r, so that (x - m) r g + b, x (r g) + (b - m r g)
// and every other arrangement are found alike.
#include "core/passes/recognize_layer_norm.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/ops/op.h"
#include "core/passes/match.h"

namespace tenon {
namespace {

constexpr size_t kMaxVisits = 12;
constexpr int kMaxDepth = 6;

struct Statistics {
  Value* x = nullptr;
  int num_axes = 0;
  float epsilon = 0;
  bool centered = true;
};

// The number of trailing axes that `mean` averages and keeps, or 0 if it does anything else.
int TrailingAxes(const Instr* mean) {
  if (mean == nullptr || !mean->attrs().Bool("keep_dims")) return 0;
  auto axes = ConstantInts(mean->inputs[1]);
  if (!axes) return 0;
  const int rank = mean->inputs[0]->shape().rank();
  for (int64_t& axis : *axes) {
    if (axis >= 0 && axis >= rank) return 0;
    axis = axis >= 0 ? rank - axis : -axis;
  }
  std::ranges::sort(*axes);
  for (size_t i = 0; i < axes->size(); ++i) {
    if ((*axes)[i] != i + 1) return 0;
  }
  return static_cast<int>(axes->size());
}

bool IsMeanOf(const Value* value, const Value* x, int num_axes) {
  const Instr* mean = MadeBy(value, {"Mean"});
  return mean != nullptr && mean->inputs[0] == x && TrailingAxes(mean) == num_axes;
}

bool IsScalar(const Value* value, float number) {
  return value->shape().is_scalar() && FloatScalar(value) == number;
}

// What `value` is the square of, or null.
Value* Squared(const Value* value) {
  const Instr* instr = MadeBy(value, {"Square", "Mul", "Pow"});
  if (instr == nullptr) return nullptr;
  const bool is_square = instr->Is("Pow") ? IsScalar(instr->inputs[1], 2)
                                          : instr->inputs.front() == instr->inputs.back();
  return is_square ? instr->inputs[0] : nullptr;
}

// mean(x^2) - mean(x)^2, perhaps kept from going below zero.
std::optional<Statistics> MatchDifferenceOfMoments(const Value* variance) {
  const Instr* floor = MadeBy(variance, {"Relu", "Maximum"});
  for (size_t i = 0; floor != nullptr && i < floor->inputs.size(); ++i) {
    if (floor->Is("Relu") || IsScalar(floor->inputs[1 - i], 0)) variance = floor->inputs[i];
  }
  const Instr* difference = MadeBy(variance, {"Sub"});
  if (difference == nullptr) return {};
  const Instr* second_moment = MadeBy(difference->inputs[0], {"Mean"});
  const int num_axes = TrailingAxes(second_moment);
  Value* x = num_axes > 0 ? Squared(second_moment->inputs[0]) : nullptr;
  const Value* mean = Squared(difference->inputs[1]);
  if (x == nullptr || mean == nullptr || !IsMeanOf(mean, x, num_axes)) return {};
  return Statistics{x, num_axes};
}

// `variance` is the mean of squared deviations, or for RMS normalisation of plain squares.
std::optional<Statistics> MatchVariance(const Value* variance) {
  const Instr* mean = MadeBy(variance, {"Mean"});
  if (mean == nullptr) return MatchDifferenceOfMoments(variance);
  const int num_axes = TrailingAxes(mean);
  if (num_axes == 0) return {};
  Value* base = Squared(mean->inputs[0]);
  const Instr* difference =
      base != nullptr ? MadeBy(base, {"Sub"}) : MadeBy(mean->inputs[0], {"SquaredDifference"});
  for (int i = 0; i < 2 && difference != nullptr; ++i) {
    Value* x = difference->inputs[i];
    if (IsMeanOf(difference->inputs[1 - i], x, num_axes)) return Statistics{x, num_axes};
  }
  if (base == nullptr) return {};
  return Statistics{base, num_axes, 0, false};
}

// `root` takes the square root, or the inverse square root, of the variance plus epsilon.
std::optional<Statistics> MatchRoot(const Instr& root) {
  const Instr* sum = MadeBy(root.inputs[0], {"Add", "AddV2"});
  for (int i = 0; i < 2 && sum != nullptr; ++i) {
    const auto epsilon = FloatScalar(sum->inputs[i]);
    auto statistics = epsilon ? MatchVariance(sum->inputs[1 - i]) : std::nullopt;
    if (!statistics || !BroadcastsInto(sum->inputs[i]->shape(), statistics->x->shape())) continue;
    statistics->epsilon = *epsilon;
    return statistics;
  }
  return {};
}

// A constant coefficient for each product of some of x, m and r, indexed by these bits. An empty
// tensor is zero.
enum Factor : uint8_t { kX = 1, kMean = 2, kInverse = 4 };
using Expression = std::array<Tensor, 8>;

Expression Monomial(int factors, Tensor coefficient = Tensor::Scalar(1.0f)) {
  Expression expression;
  expression[factors] = std::move(coefficient);
  return expression;
}

void Accumulate(Tensor& total, const Tensor& term) {
  if (term) total = total ? CallOp1("AddV2", {total, term}) : term;
}

Expression Sum(Expression a, const Expression& b) {
  for (size_t i = 0; i < a.size(); ++i) Accumulate(a[i], b[i]);
  return a;
}

Expression Negated(Expression a) {
  for (Tensor& coefficient : a) {
    if (coefficient) coefficient = CallOp1("Neg", {coefficient});
  }
  return a;
}

std::optional<Expression> Product(const Expression& a, const Expression& b) {
  Expression product;
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (!a[i] || !b[j]) continue;
      if ((i & j) != 0) return {};
      Accumulate(product[i | j], CallOp1("Mul", {a[i], b[j]}));
    }
  }
  return product;
}

// Finds the last value after `anchor` that is still a scaled and shifted normalisation.
class Rewriter {
 public:
  Rewriter(Body& body, const Statistics& statistics) : body_(body), statistics_(statistics) {
    known_[statistics.x] = Monomial(kX);
  }

  void FromRoot(Instr& root) {
    if (root.Is("Sqrt")) {
      deviation_ = root.output();
    } else {
      known_[root.output()] = Monomial(kInverse);
    }
    Rewrite(root);
  }

  void FromNormalized(Instr& instr) {
    known_[instr.output()] = Sum(Monomial(kX | kInverse), Negated(Monomial(kMean | kInverse)));
    Rewrite(instr);
  }

 private:
  void Rewrite(Instr& anchor) {
    std::vector<Instr*> visited = {&anchor};
    for (size_t i = 0; i < std::min(visited.size(), kMaxVisits); ++i) {
      if (IsNormalization(visited[i])) return Replace(visited[i]);
      for (Instr* user : visited[i]->output()->users) {
        if (user->outputs.size() == 1 && Expand(user->output())) visited.push_back(user);
      }
    }
  }

  bool IsNormalization(const Instr* instr) {
    if (instr == nullptr || instr->outputs.size() != 1) return false;
    const std::optional<Expression>& expression = Expand(instr->output());
    if (!expression) return false;
    const Expression& terms = *expression;
    const Tensor& scale = terms[kX | kInverse];
    const Tensor& of_mean = terms[kMean | kInverse];
    if (!scale || terms[kX] || terms[kMean] || terms[kInverse] || terms[kX | kMean] ||
        terms[kX | kMean | kInverse]) {
      return false;
    }
    return statistics_.centered ? of_mean && Identical(of_mean, CallOp1("Neg", {scale})) : !of_mean;
  }

  void Replace(Instr* last) {
    while (IsNormalization(last->output()->sole_user())) last = last->output()->sole_user();
    const Expression& terms = *known_[last->output()];
    const Tensor& scale = terms[kX | kInverse];
    const Tensor offset = terms[0] ? terms[0] : Tensor::Scalar(0.0f);
    // The fast loop wants a whole row of each.
    Shape shape = BroadcastShapes(scale.shape(), offset.shape());
    const Shape row = statistics_.x->shape().Sub(-statistics_.num_axes);
    if (row.is_fully_known()) shape = BroadcastShapes(shape, row);
    if (shape.num_elements() > kMaxRow) return;
    const Tensor zeros = Tensor::Zeros(DType::kFloat, shape);
    body_.Replace(last, "_LayerNorm",
                  {body_.Constant(CallOp1("AddV2", {scale, zeros})),
                   body_.Constant(CallOp1("AddV2", {offset, zeros})), statistics_.x},
                  {{"num_axes", statistics_.num_axes},
                   {"epsilon", statistics_.epsilon},
                   {"centered", statistics_.centered}});
  }

  const std::optional<Expression>& Expand(const Value* value, int depth = kMaxDepth) {
    const auto found = known_.find(value);
    if (found != known_.end()) return found->second;
    return known_[value] = ExpandAfresh(value, depth);
  }

  std::optional<Expression> ExpandAfresh(const Value* value, int depth) {
    if (value->dtype != DType::kFloat || depth == 0) return {};
    if (const Tensor* constant = value->constant()) {
      const int64_t per_row = constant->shape().Sub(-statistics_.num_axes).num_elements();
      return per_row == constant->size() ? std::optional(Monomial(0, *constant)) : std::nullopt;
    }
    if (IsMeanOf(value, statistics_.x, statistics_.num_axes)) return Monomial(kMean);
    const Instr* instr =
        MadeBy(value, {"Add", "AddV2", "Sub", "Mul", "Neg", "RealDiv", "Div", "Reciprocal"});
    if (instr == nullptr) return {};
    const bool inverts = instr->inputs.back() == deviation_;
    if (instr->Is("Reciprocal")) return inverts ? std::optional(Monomial(kInverse)) : std::nullopt;
    const std::optional<Expression>& a = Expand(instr->inputs[0], depth - 1);
    if (!a) return {};
    if (instr->Is("Neg")) return Negated(*a);
    if (instr->IsAnyOf({"RealDiv", "Div"})) {
      return inverts ? Product(*a, Monomial(kInverse)) : std::nullopt;
    }
    const std::optional<Expression>& b = Expand(instr->inputs[1], depth - 1);
    if (!b) return {};
    if (instr->Is("Mul")) return Product(*a, *b);
    return Sum(*a, instr->Is("Sub") ? Negated(*b) : *b);
  }

  // Rows of constants longer than this would cost more memory traffic than fusing saves.
  static constexpr int64_t kMaxRow = 1 << 20;

  Body& body_;
  Statistics statistics_;
  const Value* deviation_ = nullptr;
  std::unordered_map<const Value*, std::optional<Expression>> known_;
};

bool IsFilledWith(const Value* value, float number, const Value* length) {
  if (const Instr* fill = MadeBy(value, {"Fill"})) {
    const Instr* dims = MadeBy(fill->inputs[0], {"Pack", "Reshape"});
    return IsScalar(fill->inputs[1], number) && dims != nullptr && dims->inputs[0] == length;
  }
  return value->constant() != nullptr && value->dtype == DType::kFloat &&
         std::ranges::all_of(value->constant()->values<float>(),
                             [&](float x) { return x == number; });
}

bool IsShapeOf(const Value* value, const Value* x) {
  const Instr* shape = MadeBy(value, {"Shape"});
  if (shape != nullptr) return shape->inputs[0] == x;
  const auto dims = ConstantInts(value);
  return dims && x->shape().is_fully_known() && std::ranges::equal(*dims, x->shape().dims());
}

// The integer in `value`, if it is a product of dimensions of `x` that are statically known.
Dim KnownProduct(const Value* value, const Value* x, int depth = kMaxDepth) {
  if (const auto constant = ConstantInts(value); constant && constant->size() == 1) {
    return std::max(constant->front(), kUnknownDim);
  }
  if (const Instr* mul = MadeBy(value, {"Mul"}); mul != nullptr && depth > 0) {
    return MultiplyDims(KnownProduct(mul->inputs[0], x, depth - 1),
                        KnownProduct(mul->inputs[1], x, depth - 1));
  }
  const Instr* prod = MadeBy(value, {"Prod"});
  const Instr* slice = MadeBy(prod != nullptr ? prod->inputs[0] : value, {"StridedSlice"});
  if (slice == nullptr || !IsShapeOf(slice->inputs[0], x)) return kUnknownDim;
  const auto begin = ConstantInts(slice->inputs[1]);
  if (!begin || begin->size() != 1 || ConstantInts(slice->inputs[3]) != std::vector<int64_t>{1} ||
      std::abs(begin->front()) > x->shape().rank()) {
    return kUnknownDim;
  }
  const Attrs& masks = slice->attrs();
  if ((masks.Int("begin_mask") | masks.Int("ellipsis_mask") | masks.Int("new_axis_mask")) != 0) {
    return kUnknownDim;
  }
  if (masks.Int("shrink_axis_mask") == 1) return x->shape().dim(begin->front());
  if (prod == nullptr || masks.Int("end_mask") != 1) return kUnknownDim;
  return x->shape().Sub(static_cast<int>(begin->front())).num_elements();
}

// Keras 2 reshapes to [1, rows, length, 1], trains a batch norm on that with a scale of one and no
// offset, and reshapes back.
void RewriteBatchNormForm(Body& body, const Instr& norm) {
  const Instr* before = MadeBy(norm.inputs[0], {"Reshape"});
  Instr* after = OnlyReadBy(norm.output(), {"Reshape"});
  if (before == nullptr || after == nullptr || !norm.attrs().Bool("is_training") ||
      norm.attrs().String("data_format") != "NCHW") {
    return;
  }
  Value* x = before->inputs[0];
  const Shape& grouped = norm.inputs[0]->shape();
  if (!IsShapeOf(after->inputs[1], x) || grouped.rank() != 4 || grouped[0] != 1 ||
      grouped[3] != 1) {
    return;
  }
  const Instr* dims = MadeBy(before->inputs[1], {"Pack"});
  const Value* rows = dims != nullptr ? dims->inputs[1] : nullptr;
  if (!IsFilledWith(norm.inputs[1], 1, rows) || !IsFilledWith(norm.inputs[2], 0, rows)) return;
  const Dim length =
      grouped[2] == kUnknownDim && dims != nullptr ? KnownProduct(dims->inputs[2], x) : grouped[2];
  for (int num_axes = 1; num_axes <= x->shape().rank() && length > 0; ++num_axes) {
    if (x->shape().Sub(-num_axes).num_elements() != length) continue;
    return Rewriter(body, {x, num_axes, norm.attrs().Float("epsilon")}).FromNormalized(*after);
  }
}

void RewriteAt(Body& body, Instr& instr) {
  if (instr.IsAnyOf({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"})) {
    return RewriteBatchNormForm(body, instr);
  }
  if (instr.IsAnyOf({"Rsqrt", "Sqrt"}) || (instr.Is("Pow") && IsScalar(instr.inputs[1], -0.5f))) {
    if (const auto statistics = MatchRoot(instr)) Rewriter(body, *statistics).FromRoot(instr);
  }
}

}  // namespace

void RecognizeLayerNorm(Body& body) {
  for (Instr& instr : body.instrs()) {
    if (!instr.is_pure() || instr.outputs.empty() || instr.output()->dtype != DType::kFloat)
      continue;
    try {
      RewriteAt(body, instr);
    } catch (const Error&) {
      continue;  // Its shapes do not fit together, which the ops report if they ever run.
    }
  }
}

void FuseResidualIntoLayerNorm(Body& body) {
  for (Instr& norm : body.instrs()) {
    if (!norm.Is("_LayerNorm") || norm.inputs.size() != 3) continue;
    const Instr* sum = MadeBy(norm.inputs[2], {"Add", "AddV2"});
    if (sum == nullptr || sum->output()->sole_user() != &norm ||
        sum->inputs[0]->shape() != sum->inputs[1]->shape()) {
      continue;
    }
    body.Replace(&norm, "_LayerNorm",
                 {norm.inputs[0], norm.inputs[1], sum->inputs[0], sum->inputs[1]},
                 {{"num_axes", norm.attrs().Get("num_axes")},
                  {"epsilon", norm.attrs().Get("epsilon")},
                  {"centered", norm.attrs().Get("centered")}});
  }
}

}  // namespace tenon
