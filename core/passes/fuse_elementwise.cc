#include "core/passes/fuse_elementwise.h"

#include <algorithm>
#include <list>
#include <set>
#include <unordered_map>

#include "core/cpu/element_loops.h"
#include "core/ops/math/fused_elementwise.h"
#include "core/passes/match.h"

namespace tenon {
namespace {

// All of `source`, or a range of the axis that lies `-axis` from its end.
struct Operand {
  Value* source;
  int axis = 0;
  int64_t begin = 0;
  int64_t length = 0;
};

// The start of a strided slice that shortens one axis and keeps the others whole.
std::optional<Operand> SlicedPiece(const Instr& slice) {
  const Shape& shape = slice.inputs[0]->shape();
  const auto begins = ConstantInts(slice.inputs[1]);
  const auto strides = ConstantInts(slice.inputs[3]);
  const Attrs& masks = slice.attrs();
  const int64_t ellipsis = masks.Int("ellipsis_mask");
  if (!begins || !strides || shape.rank() < 1 || slice.output()->shape().rank() != shape.rank() ||
      ellipsis > 1 || begins->size() > 32 ||
      (masks.Int("new_axis_mask") | masks.Int("shrink_axis_mask")) != 0) {
    return {};
  }
  std::optional<Operand> piece;
  const int count = static_cast<int>(begins->size());
  for (int i = ellipsis == 1 ? 1 : 0; i < count; ++i) {
    if ((*strides)[i] != 1) return {};
    const int64_t begin = (masks.Int("begin_mask") >> i & 1) != 0 ? 0 : (*begins)[i];
    if (begin == 0 && (masks.Int("end_mask") >> i & 1) != 0) continue;
    const int axis = i - (ellipsis == 1 ? count : shape.rank());
    const Dim dim = shape.dim(axis);
    if (piece || dim == kUnknownDim) return {};
    piece = {slice.inputs[0], axis, std::clamp<int64_t>(begin < 0 ? begin + dim : begin, 0, dim)};
  }
  return piece;
}

std::optional<Operand> SplitPiece(const Instr& split, const Value* piece) {
  const bool is_even = split.Is("Split");
  Value* source = split.inputs[is_even ? 1 : 0];
  const auto axes = ConstantInts(split.inputs[is_even ? 0 : 2]);
  const int rank = source->shape().rank();
  if (!axes || axes->size() != 1 || axes->front() < -rank || axes->front() >= rank) return {};
  Operand operand = {source, NormalizeAxis(axes->front(), rank) - rank};
  Dim total = 0;
  for (const Value* output : split.outputs) {
    if (output->shape().rank() != rank || output->shape().dim(operand.axis) < 0) return {};
    if (output == piece) operand.begin = total;
    total += output->shape().dim(operand.axis);
  }
  return total == source->shape().dim(operand.axis) ? std::optional(operand) : std::nullopt;
}

Operand Locate(Value* value) {
  std::optional<Operand> piece;
  if (const Instr* split = MadeBy(value, {"Split", "SplitV"})) piece = SplitPiece(*split, value);
  if (const Instr* slice = MadeBy(value, {"StridedSlice"})) piece = SlicedPiece(*slice);
  if (!piece) return {value};
  piece->length = value->shape().dim(piece->axis);
  return piece->length > 0 ? *piece : Operand{value};
}

// The function that _FusedElementwise would run for `instr`, or an empty name.
std::string_view LoopName(const Instr& instr) {
  if (!instr.is_pure() || instr.pinned || !instr.guarded.empty() || instr.outputs.size() != 1 ||
      instr.output()->dtype != DType::kFloat) {
    return {};
  }
  if (instr.Is("_Activation")) return instr.attrs().String("activation");
  // BiasAdd and the gradient ops reject some shapes that would broadcast.
  if (instr.Is("BiasAdd")) {
    const Shape& value = instr.inputs[0]->shape();
    const Shape& bias = instr.inputs[1]->shape();
    const bool fits =
        value.rank() >= 2 && bias.rank() == 1 && bias[0] >= 0 && bias[0] == value.dim(-1);
    return fits && instr.attrs().String("data_format") == "NHWC" ? "AddV2" : "";
  }
  if (instr.op->name.ends_with("Grad") || FindFloatLoop(instr.op->name).run == nullptr) return {};
  return instr.op->name;
}

// Instructions in an order that they can run in. They will all run where the last one is.
using Chain = std::vector<Instr*>;

bool IsOutputOf(const Chain& chain, const Instr* member) {
  return member->output()->is_result ||
         std::ranges::any_of(member->output()->users,
                             [&](Instr* user) { return std::ranges::count(chain, user) == 0; });
}

// After a Switch, one instruction is dead or alive as a whole. So each output must already depend
// on everything that can kill any of them.
bool DiesAsOne(const Chain& chain) {
  std::unordered_map<const Instr*, std::set<const void*>> causes;
  std::set<const void*> all;
  for (const Instr* member : chain) {
    std::set<const void*> own(member->guards.begin(), member->guards.end());
    for (const Value* input : member->inputs) {
      if (const auto inner = causes.find(input->producer); inner != causes.end()) {
        own.insert(inner->second.begin(), inner->second.end());
      } else if (input->may_be_dead()) {
        const bool outputs_differ = input->producer->routing == Routing::kSwitch;
        own.insert(outputs_differ ? static_cast<const void*>(input) : input->producer);
      }
    }
    all.insert(own.begin(), own.end());
    causes[member] = std::move(own);
  }
  return std::ranges::all_of(chain, [&](const Instr* member) {
    return causes[member] == all || !IsOutputOf(chain, member);
  });
}

template <typename T>
int64_t IndexOf(std::vector<T>& items, T item) {
  const int64_t index = std::ranges::find(items, item) - items.begin();
  if (index == std::ssize(items)) items.push_back(item);
  return index;
}

void Fuse(Body& body, const Chain& chain) {
  std::vector<Value*> inputs;
  std::vector<Value*> values;
  std::vector<int64_t> operands;
  bool reads_piece = false;
  for (const Instr* member : chain) {
    for (Value* value : member->inputs) {
      if (std::ranges::count(chain, value->producer) + std::ranges::count(values, value) > 0)
        continue;
      const auto [source, axis, begin, length] = Locate(value);
      values.push_back(value);
      operands.insert(operands.end(), {IndexOf(inputs, source), axis, begin, length});
      reads_piece |= axis != 0;
    }
  }
  if ((chain.size() == 1 && !reads_piece) || !DiesAsOne(chain)) return;

  std::vector<std::string> functions;
  std::vector<int64_t> arguments;
  std::vector<float> parameters;
  std::vector<int64_t> results;
  for (const Instr* member : chain) {
    functions.emplace_back(LoopName(*member));
    arguments.push_back(IndexOf(values, member->inputs.front()));
    arguments.push_back(IndexOf(values, member->inputs.back()));
    for (const char* name : {"alpha", "beta"}) {
      parameters.push_back(member->attrs().Has(name) ? member->attrs().Float(name) : 0);
    }
    if (IsOutputOf(chain, member)) results.push_back(std::ssize(values));
    values.push_back(member->output());
  }
  const Instr* fused = body.Insert(chain.back(), "_FusedElementwise", inputs,
                                   {{"M", int64_t{std::ssize(results)}},
                                    {"operands", std::move(operands)},
                                    {"functions", std::move(functions)},
                                    {"arguments", std::move(arguments)},
                                    {"parameters", std::move(parameters)},
                                    {"results", results}});
  for (size_t i = 0; i < results.size(); ++i) {
    fused->outputs[i]->facts.shape = values[results[i]]->shape();
    body.ReplaceUses(values[results[i]], fused->outputs[i]);
  }
}

}  // namespace

// A chain stays open, and may grow, until something outside it reads one of its values.
void FuseElementwise(Body& body) {
  std::unordered_map<const Instr*, std::list<Chain>::iterator> chain_of;
  std::list<Chain> open;
  const auto close = [&](std::list<Chain>::iterator chain) {
    for (const Instr* member : *chain) chain_of.erase(member);
    Fuse(body, *chain);
    open.erase(chain);
  };
  for (Instr& instr : body.instrs()) {
    // Nothing moves across control flow. Moving past a write would make it copy the variable.
    const bool is_barrier = instr.routing > Routing::kView || instr.pinned;
    while (is_barrier && !open.empty()) close(open.begin());

    const bool is_fusable = !LoopName(instr).empty();
    Chain grown;
    for (const Value* input : instr.inputs) {
      const auto found = chain_of.find(input->producer);
      if (found == chain_of.end()) continue;
      const auto chain = found->second;
      if (!is_fusable || grown.size() + chain->size() >= kMaxFusedFunctions) {
        close(chain);
        continue;
      }
      for (const Instr* member : *chain) chain_of.erase(member);
      grown.insert(grown.end(), chain->begin(), chain->end());
      open.erase(chain);
    }
    if (!is_fusable) continue;
    grown.push_back(&instr);
    const auto chain = open.insert(open.end(), std::move(grown));
    for (const Instr* member : *chain) chain_of[member] = chain;
  }
  while (!open.empty()) close(open.begin());
}

}  // namespace tenon
