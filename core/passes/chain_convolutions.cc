#include "core/passes/chain_convolutions.h"

#include <algorithm>
#include <unordered_set>

#include "core/passes/match.h"

namespace tenon {
namespace {

// A convolution over fewer channels than this, as a network's first is, has no faster algorithm
// than the one that a chain uses.
constexpr Dim kFewChannels = 8;

bool IsDepthwise(const Instr& instr) {
  return instr.IsAnyOf({"DepthwiseConv2dNative", "_FusedDepthwiseConv2D"});
}

bool HasFlag(const Instr& instr, std::string_view flag) {
  return instr.attrs().Has(flag) && instr.attrs().Bool(flag);
}

bool CanBeStage(const Instr& conv) {
  const Tensor* filter = conv.inputs[1]->constant();
  return conv.is_pure() && filter != nullptr && filter->dtype() == DType::kFloat &&
         filter->rank() == 4 && conv.attrs().String("data_format") == "NHWC" &&
         conv.output()->shape().rank() == 4;
}

// Whether the stage's output can stay inside a chain.
bool CanFeed(const Instr& conv, const Instr& reader) {
  const auto is_per_channel = [&](const Value* term) {
    return term->shape() == conv.output()->shape().Sub(-1);
  };
  return conv.output()->sole_user() == &reader && reader.inputs[0] == conv.output() &&
         !conv.pinned && conv.guarded.empty() && !HasFlag(conv, "has_residual") &&
         std::ranges::all_of(std::span(conv.inputs).subspan(2), is_per_channel);
}

bool HasOneTap(const Instr& conv) { return conv.inputs[1]->shape().Sub(0, 2) == Shape{1, 1}; }

bool IsPointwise(const Instr& conv) {
  const auto are_all = [&](std::string_view name, int64_t value) {
    return std::ranges::all_of(conv.attrs().Ints(name), [&](int64_t x) { return x == value; });
  };
  return HasOneTap(conv) && are_all("strides", 1) && are_all("explicit_paddings", 0);
}

bool IsUngrouped(const Instr& conv) {
  return conv.inputs[0]->shape().dim(-1) == conv.inputs[1]->shape()[2];
}

void Rewrite(Body& body, const std::vector<Instr*>& stages) {
  Instr* last = stages.back();
  std::vector<Value*> inputs = {stages[0]->inputs[0]};
  std::vector<FunctionName> ops;
  for (const Instr* stage : stages) {
    inputs.insert(inputs.end(), stage->inputs.begin() + 1, stage->inputs.end());
    ops.push_back({IsDepthwise(*stage) ? "DepthwiseConv2dNative" : "Conv2D", stage->attrs()});
  }
  const int64_t num_args = std::ssize(last->inputs) - 2;
  Attrs attrs = {
      {"stages", std::move(ops)}, {"N", std::ssize(inputs) - 1 - num_args}, {"num_args", num_args}};
  for (const char* name :
       {"has_scale", "has_bias", "has_residual", "activation", "alpha", "beta"}) {
    if (const AttrValue* value = last->attrs().Find(name)) attrs.Set(name, *value);
  }
  body.Replace(last, "_FusedConvChain", inputs, std::move(attrs));
}

}  // namespace

void ChainConvolutions(Body& body) {
  std::unordered_set<const Instr*> claimed;
  for (Instr& middle : body.instrs()) {
    if (!IsDepthwise(middle) || !CanBeStage(middle)) continue;
    const auto is_free = [&](const Instr* conv) {
      return conv != nullptr && !claimed.contains(conv) && CanBeStage(*conv) &&
             conv->inputs[0]->shape().rank() == 4 && IsUngrouped(*conv);
    };
    std::vector<Instr*> stages = {&middle};
    Instr* before = MadeBy(middle.inputs[0], {"Conv2D", "_FusedConv2D"});
    if (is_free(before) && CanFeed(*before, middle) &&
        (HasOneTap(*before) || before->inputs[1]->shape()[2] < kFewChannels)) {
      stages.insert(stages.begin(), before);
    }
    Instr* after = OnlyReadBy(middle.output(), {"Conv2D", "_FusedConv2D"});
    if (is_free(after) && CanFeed(middle, *after) && IsPointwise(*after)) stages.push_back(after);
    if (stages.size() == 1) continue;
    claimed.insert(stages.begin(), stages.end());
    Rewrite(body, stages);
  }
}

}  // namespace tenon
