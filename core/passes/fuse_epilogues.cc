#include "core/passes/fuse_epilogues.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "core/ops/contraction/fused_tail.h"
#include "core/passes/match.h"

namespace tenon {
namespace {

struct Product {
  std::string_view op;
  Attrs attrs;
};

bool IsChannelsLast(const Instr& instr) {
  return !instr.attrs().String("data_format").starts_with("NC");
}

std::optional<Product> MatchProduct(const Instr& instr) {
  if (!instr.is_pure() || instr.outputs.size() != 1 || instr.output()->dtype != DType::kFloat) {
    return {};
  }
  const Attrs& attrs = instr.attrs();
  if (instr.Is("MatMul")) return {{"_FusedMatMul", attrs}};
  if (instr.IsAnyOf({"BatchMatMulV2", "BatchMatMulV3"}) && instr.inputs[1]->shape().rank() == 2 &&
      instr.inputs[0]->dtype == DType::kFloat && instr.inputs[1]->dtype == DType::kFloat) {
    return {{"_FusedMatMul",
             {{"transpose_a", attrs.Bool("adj_x")}, {"transpose_b", attrs.Bool("adj_y")}}}};
  }
  if (instr.Is("Einsum") && instr.inputs.size() == 2) return {{"_FusedEinsum", attrs}};
  if (!instr.IsAnyOf({"Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput"}) ||
      !IsChannelsLast(instr)) {
    return {};
  }
  if (instr.Is("Conv2D")) return {{"_FusedConv2D", attrs}};
  return {{instr.Is("Conv2DBackpropInput") ? "_FusedConv2DBackpropInput" : "_FusedDepthwiseConv2D",
           attrs}};
}

std::optional<Attrs> MatchActivation(const Instr& instr) {
  const auto named = [](const char* name, float alpha = 0, float beta = 0) {
    return Attrs{{"activation", name}, {"alpha", alpha}, {"beta", beta}};
  };
  if (instr.Is("Relu")) return named("clamp", 0, std::numeric_limits<float>::infinity());
  if (instr.Is("Relu6")) return named("clamp", 0, 6);
  if (instr.Is("LeakyRelu")) return named("leaky_relu", instr.attrs().Float("alpha"));
  if (instr.Is("Elu")) return named("elu");
  if (instr.Is("Sigmoid")) return named("sigmoid");
  if (instr.Is("Tanh")) return named("tanh");
  if (instr.Is("_Activation")) return instr.attrs();
  return {};
}

// A variable that is not a constant of the program, as in training. Its shape is unknown.
bool IsChanging(const Value* value) {
  return MadeBy(value, {"ReadVariableOp", "_Dereference"}) != nullptr;
}

// The instructions after one product, gathered as activation(product * scale + bias + residual).
class Chain {
 public:
  Chain(Instr& product, Product fused)
      : product_(product),
        fused_(std::move(fused)),
        last_(&product),
        channels_(product.output()->shape().Sub(-1)) {
    // An Einsum's bias may span several axes, as those of attention's projections do.
    const Instr* add = OnlyReadBy(product.output(), {"Add", "AddV2"});
    const Value* bias = add != nullptr ? OtherInput(*add, product.output()) : nullptr;
    if (product.Is("Einsum") && bias != nullptr && bias->constant() != nullptr &&
        bias->shape().rank() > 1 &&
        bias->shape() == product.output()->shape().Sub(-bias->shape().rank())) {
      channels_ = bias->shape();
    }
  }

  // Stops at instructions that an earlier chain has claimed.
  void Grow(std::unordered_set<const Instr*>& claimed) {
    if (!knows_channels() && (product_.Is("Einsum") || !IsChanging(product_.inputs[1]))) return;
    std::vector<Instr*> views;
    for (Instr* at = last_; !activation_ && at->guarded.empty() && !at->pinned;) {
      Value* value = at->output();
      at = value->sole_user();
      if (at == nullptr || !at->is_pure() || claimed.contains(at)) return;
      if (knows_channels() && FollowView(*at, value)) {
        views.push_back(at);
        continue;
      }
      if (!Absorb(*at, value, views)) return;
      claimed.insert(at);
      last_ = at;
      views_ = views;
    }
  }

  const Instr* last() const { return last_; }

  void Rewrite(Body& body) {
    if (last_ == &product_) return;
    std::vector<Value*> inputs = product_.inputs;
    if (!scale_.empty()) inputs.push_back(AsConstant(body, scale_));
    if (!bias_.empty()) inputs.push_back(AsConstant(body, bias_));
    if (residual_ != nullptr) inputs.push_back(ResidualBeforeViews(body));
    const Attrs activation = activation_.value_or(Attrs());
    for (const auto& [name, value] : activation.entries()) fused_.attrs.Set(name, value);
    fused_.attrs.Set("has_scale", !scale_.empty());
    fused_.attrs.Set("has_bias", !bias_.empty());
    fused_.attrs.Set("has_residual", residual_ != nullptr);
    Instr* result = body.Insert(last_, fused_.op, inputs, std::move(fused_.attrs));
    result->name = product_.name;
    for (const Instr* view : views_) {
      inputs = view->inputs;
      inputs[0] = result->output();
      result = body.Insert(last_, view->op->name, inputs, view->attrs());
    }
    result->output()->facts.shape = last_->output()->shape();
    body.Redirect(last_, result);
  }

 private:
  using Vector = std::vector<double>;

  bool knows_channels() const { return channels_.rank() >= 1 && channels_.num_elements() > 0; }

  // A view may split or join the channel axes, as long as it keeps them last and apart.
  bool FollowView(const Instr& view, const Value* value) {
    if (view.routing != Routing::kView || view.inputs[0] != value) return false;
    const Shape& shape = view.output()->shape();
    for (int axes = 1; axes <= shape.rank(); ++axes) {
      if (shape.Sub(-axes).num_elements() != channels_.num_elements()) continue;
      channels_ = shape.Sub(-axes);
      return true;
    }
    return false;
  }

  bool Absorb(const Instr& instr, Value* value, const std::vector<Instr*>& views) {
    if (instr.inputs.size() == 1) return (activation_ = MatchActivation(instr)).has_value();
    if (std::ranges::count(instr.inputs, value) != 1) return false;
    const bool is_first = instr.inputs[0] == value;
    if (instr.op->name.starts_with("FusedBatchNorm"))
      return is_first && knows_channels() && AbsorbBatchNorm(instr);
    if (instr.inputs.size() != 2) return false;
    Value* other = OtherInput(instr, value);
    const bool is_sum = instr.IsAnyOf({"Add", "AddV2"});
    if (IsChanging(other) && views.empty() && residual_ == nullptr && !product_.Is("Einsum")) {
      const bool is_bias_add = instr.Is("BiasAdd") && is_first && IsChannelsLast(instr);
      if (is_bias_add) fused_.attrs.Set(kBiasAddAttr, true);
      if (is_sum || is_bias_add) residual_ = other;
      return residual_ != nullptr;
    }
    if (!knows_channels()) return false;
    const std::optional<Vector> operand = PerChannel(other, value->shape());
    if (!operand) return is_sum && AbsorbResidual(other, value->shape(), views);

    const bool is_bias = instr.Is("BiasAdd") && is_first && IsChannelsLast(instr) &&
                         other->shape() == value->shape().Sub(-1) && value->shape().rank() >= 2;
    if (is_sum || is_bias) return Offset(*operand, 1);
    if (instr.Is("Sub") && is_first) return Offset(*operand, -1);
    return instr.Is("Mul") && Scale(*operand);
  }

  bool AbsorbBatchNorm(const Instr& norm) {
    const int rank = norm.inputs[0]->shape().rank();
    if (norm.op->name.find("Grad") != std::string::npos || norm.attrs().Bool("is_training") ||
        !IsChannelsLast(norm) || rank != std::ssize(norm.attrs().String("data_format")) ||
        std::ranges::any_of(std::span(norm.outputs).subspan(1), &Value::is_used)) {
      return false;
    }
    std::vector<Vector> terms;  // Scale, offset, mean and variance.
    for (const Value* input : std::span(norm.inputs).subspan(1)) {
      std::optional<Vector> term = PerChannel(input, norm.inputs[0]->shape());
      if (!term || input->shape() != norm.inputs[0]->shape().Sub(-1)) return false;
      terms.push_back(std::move(*term));
    }
    const float epsilon = norm.attrs().Float("epsilon");
    for (size_t i = 0; i < terms[0].size(); ++i) {
      terms[0][i] /= std::sqrt(terms[3][i] + epsilon);
      terms[1][i] -= terms[2][i] * terms[0][i];
    }
    return AreFinite(terms[0]) && AreFinite(terms[1]) && Scale(terms[0]) && Offset(terms[1], 1);
  }

  // The fused op is right for any residual, but fast only for one of the product's own shape.
  bool AbsorbResidual(Value* other, const Shape& shape, const std::vector<Instr*>& views) {
    const auto is_squeeze = [](const Instr* view) {
      return view->Is("Squeeze") && view->attrs().Ints("squeeze_dims").size() == 1;
    };
    if (residual_ != nullptr || other->constant() != nullptr ||
        !std::ranges::all_of(views, is_squeeze)) {
      return false;
    }
    if (views.empty() ? other->shape().has_rank() && other->shape().rank() != shape.rank()
                      : other->shape().rank() != shape.rank()) {
      return false;
    }
    for (int axis = 0; axis < other->shape().rank(); ++axis) {
      if ((other->shape()[axis] == 1) != (shape[axis] == 1)) return false;
    }
    residual_ = other;
    residual_views_ = views;
    return true;
  }

  Value* ResidualBeforeViews(Body& body) const {
    Value* residual = residual_;
    for (auto view = residual_views_.rbegin(); view != residual_views_.rend(); ++view) {
      Value* axis = body.Constant(Tensor::Scalar((*view)->attrs().Ints("squeeze_dims")[0]));
      residual = body.Insert(last_, "ExpandDims", {residual, axis})->output();
    }
    return residual;
  }

  // A finite constant that varies along the channels or not at all, as one value per channel.
  std::optional<Vector> PerChannel(const Value* operand, const Shape& shape) const {
    const Tensor* tensor = operand->constant();
    if (tensor == nullptr || tensor->dtype() != DType::kFloat ||
        !BroadcastsInto(tensor->shape(), shape)) {
      return {};
    }
    const int64_t count = channels_.num_elements();
    if (tensor->size() != 1 &&
        (tensor->size() != count || tensor->shape().Sub(-channels_.rank()) != channels_)) {
      return {};
    }
    Vector values(count);
    for (int64_t i = 0; i < count; ++i)
      values[i] = tensor->data<float>()[tensor->size() > 1 ? i : 0];
    return AreFinite(values) ? std::optional(std::move(values)) : std::nullopt;
  }

  static bool AreFinite(const Vector& values) {
    return std::ranges::all_of(values,
                               [](double x) { return std::isfinite(static_cast<float>(x)); });
  }

  bool Offset(const Vector& offsets, double sign) {
    bias_.resize(offsets.size());
    for (size_t i = 0; i < offsets.size(); ++i) bias_[i] += sign * offsets[i];
    return true;
  }

  bool Scale(const Vector& factors) {
    if (residual_ != nullptr) return false;
    scale_.resize(factors.size(), 1);
    for (size_t i = 0; i < factors.size(); ++i) scale_[i] *= factors[i];
    for (size_t i = 0; i < bias_.size(); ++i) bias_[i] *= factors[i];
    return true;
  }

  static Value* AsConstant(Body& body, const Vector& values) {
    return body.Constant(Tensor::Vector(std::vector<float>(values.begin(), values.end())));
  }

  Instr& product_;
  Product fused_;
  Instr* last_;
  Shape channels_;  // The trailing axes that scale and bias cover.
  std::vector<Instr*> views_;
  std::vector<Instr*> residual_views_;
  Vector scale_;
  Vector bias_;
  Value* residual_ = nullptr;
  std::optional<Attrs> activation_;
};

}  // namespace

void FuseEpilogues(Body& body) {
  // Of two products that are summed, the later takes the sum, so that neither has to move far.
  std::unordered_set<const Instr*> claimed;
  std::unordered_map<const Instr*, Chain> chains;  // By their last instructions.
  for (Instr& instr : std::views::reverse(body.instrs())) {
    std::optional<Product> product = MatchProduct(instr);
    if (!product) continue;
    Chain chain(instr, std::move(*product));
    chain.Grow(claimed);
    chains.emplace(chain.last(), std::move(chain));
  }
  // One chain's residual may be where another ends, so readers are rewritten first.
  for (auto at = body.instrs().end(); at != body.instrs().begin();) {
    if (const auto chain = chains.find(&*--at); chain != chains.end()) chain->second.Rewrite(body);
  }
}

}  // namespace tenon
