#include "core/passes/emitter.h"

#include <algorithm>

#include "core/graph/bind.h"
#include "core/graph/inference.h"
#include "core/ops/builtin.h"

namespace tenon {
namespace {

// Folding may turn small constants into one of this size, but no larger.
constexpr size_t kMaxFoldedGrowth = 1 << 20;
// Of the instructions with the same op and inputs. Comparing with them all would be quadratic.
constexpr int kMaxCandidates = 32;
// Along a chain of control edges, each node would otherwise inherit the guards of all before it.
constexpr size_t kMaxGuards = 16;

size_t HashOf(const TypedOp& op, std::span<const Edge> inputs) {
  size_t hash = std::hash<const void*>()(op.def);
  for (const Edge& input : inputs) hash = hash * 1'000'003 + std::hash<Value*>()(input.value);
  return hash;
}

// Attributes that start with an underscore are annotations, which change no result.
bool ComputesTheSame(const TypedOp& a, const TypedOp& b) {
  return a.def == b.def && std::ranges::all_of(a.def->attrs, [&](const OpDef::Attr& attr) {
           return a.attrs.Get(attr.name) == b.attrs.Get(attr.name);
         });
}

std::vector<Edge> EdgesOf(const Instr& instr) {
  std::vector<Edge> edges;
  edges.reserve(instr.outputs.size());
  for (Value* output : instr.outputs) edges.push_back({output});
  return edges;
}

}  // namespace

void Emitter::Unite(Guards& guards, std::span<Instr* const> more) {
  for (Instr* guard : more) {
    if (std::ranges::find(guards, guard) == guards.end()) guards.push_back(guard);
  }
  if (guards.size() <= kMaxGuards) return;
  const auto op = MakeTypedOp(BuiltinOps().Get("Identity"), {{"T", DType::kInt32}});
  Value* token = body_.Constant(Tensor::Scalar<int32_t>(0));
  guards = {body_.Add(nullptr, op, guards.back()->name, {&token, 1}, guards)};
}

std::vector<Edge> Emitter::Apply(const std::shared_ptr<const TypedOp>& op, std::string name,
                                 std::span<const Edge> inputs, Guards guards, bool pinned) {
  const Routing routing = op->def->Has(kViewOfInput) ? Routing::kView : Routing::kKernel;
  if (frozen_ == nullptr) {
    Instr* instr = Append(op, std::move(name), routing, inputs, std::move(guards));
    instr->pinned = true;
    return EdgesOf(*instr);
  }

  std::vector<TensorFacts> facts = Infer(*op, name, inputs);
  const auto is_known = [](const TensorFacts& output) { return static_cast<bool>(output.value); };
  if (!facts.empty() && std::ranges::all_of(facts, is_known)) {
    Unite(guards, DeadnessOf(inputs));
    std::vector<Edge> edges;
    edges.reserve(facts.size());
    for (TensorFacts& output : facts) {
      edges.push_back({body_.Constant(std::move(output.value)), guards});
    }
    return edges;
  }

  const Effect effect = op->def->spec.effect;
  if (effect == Effect::kWritesVariables) NoteWrites(inputs);
  for (const Edge& input : inputs) Unite(guards, input.guards);
  const bool is_reusable = effect == Effect::kPure && !inputs.empty() && !pinned;
  const size_t hash = HashOf(*op, inputs);
  auto at = is_reusable ? pure_instrs_.find(hash) : pure_instrs_.end();
  for (int i = 0; i < kMaxCandidates && at != pure_instrs_.end() && at->first == hash; ++i, ++at) {
    const Instr& earlier = *at->second;
    if (earlier.guards == guards && ComputesTheSame(*earlier.op, *op) &&
        std::ranges::equal(earlier.inputs, inputs, {}, {}, &Edge::value)) {
      return EdgesOf(earlier);
    }
  }

  Instr* instr = Append(op, std::move(name), routing, inputs, std::move(guards));
  instr->pinned = pinned || effect >= Effect::kWritesVariables;
  if (is_reusable) pure_instrs_.emplace(hash, instr);
  for (size_t i = 0; i < facts.size(); ++i) {
    TensorFacts& output = instr->outputs[i]->facts;
    if (!op->outputs[i].is_ref) output.shape = std::move(facts[i].shape);
    // Only values without a producer count as constants.
    output.partial_value = std::move(facts[i].value ? facts[i].value : facts[i].partial_value);
  }
  return EdgesOf(*instr);
}

Instr* Emitter::Append(const std::shared_ptr<const TypedOp>& op, std::string name, Routing routing,
                       std::span<const Edge> inputs, Guards guards) {
  std::vector<Value*> values;
  values.reserve(inputs.size());
  for (const Edge& input : inputs) {
    values.push_back(input.value);
    Unite(guards, input.guards);
  }
  Instr* instr = body_.Add(nullptr, op, std::move(name), values, guards);
  instr->routing = routing;
  return instr;
}

Edge Emitter::Dereference(const Edge& edge, const std::string& name, const Guards& guards) {
  if (edge.referent == DType::kInvalid || edge.value == nullptr) return edge;
  const auto op = MakeTypedOp(BuiltinOps().Get("_Dereference"), {{"dtype", edge.referent}});
  return Apply(op, name, {&edge, 1}, guards, false).front();
}

Value* Emitter::Materialize(const Edge& edge, const std::string& name) {
  if (edge.guards.empty()) return edge.value;
  const auto op = MakeTypedOp(BuiltinOps().Get("Identity"), {{"T", edge.value->dtype}});
  Value* gated = Append(op, name, Routing::kView, {&edge, 1}, {})->output();
  gated->facts.shape = edge.value->shape();
  return gated;
}

Guards Emitter::DeadnessOf(std::span<const Edge> edges) {
  Guards guards;
  for (const Edge& edge : edges) {
    Unite(guards, edge.guards);
    if (!edge.value->may_be_dead()) continue;
    Instr* witness = edge.value->producer;
    if (witness->routing == Routing::kSwitch) {
      // A Switch is alive although one of its outputs is not.
      const auto is_witness = [](const Instr* user) {
        return user->Is("Identity") && user->guards.empty();
      };
      const auto known = std::ranges::find_if(edge.value->users, is_witness);
      witness =
          known != edge.value->users.end()
              ? *known
              : body_.Add(nullptr,
                          MakeTypedOp(BuiltinOps().Get("Identity"), {{"T", edge.value->dtype}}),
                          witness->name, {&edge.value, 1});
    }
    Unite(guards, {&witness, 1});
  }
  return guards;
}

std::vector<TensorFacts> Emitter::Infer(const TypedOp& op, const std::string& name,
                                        std::span<const Edge> inputs) {
  static const TensorFacts kUnknown;
  std::vector<const TensorFacts*> facts;
  facts.reserve(inputs.size());
  size_t max_bytes = kMaxFoldedGrowth;
  for (size_t i = 0; i < inputs.size(); ++i) {
    facts.push_back(op.inputs[i].is_ref ? &kUnknown : &inputs[i].value->facts);
    max_bytes += 2 * facts.back()->value.bytes();
  }
  const BindContext::Node node{name, resources_};
  try {
    // Without a table's shape, nothing after an embedding would have a known rank to fuse by.
    TensorFacts table;
    if (op.name == "ResourceGather" && facts[0]->value) {
      if (const Tensor rows = frozen_->Read(facts[0]->value)) {
        table = {.shape = facts[0]->shape, .handle = {{rows.dtype(), rows.shape()}}};
        facts[0] = &table;
      }
    }
    std::vector<TensorFacts> outputs = InferShapes(op, facts);
    if (op.def->Has(kSessionConstant)) {
      if (inputs.empty() && !Resources::IsAnonymous(op.attrs)) {
        outputs[0].value = std::move(Evaluate(op, node, {}).front());
      }
    } else if (op.name == "ReadVariableOp" || op.name == "_Dereference") {
      Tensor value = facts[0]->value ? frozen_->Read(facts[0]->value) : Tensor();
      if (value.dtype() == op.outputs[0].dtype) outputs[0].value = std::move(value);
    } else {
      InferValues(op, node, facts, max_bytes, outputs);
    }
    return outputs;
  } catch (const Error&) {
    return std::vector<TensorFacts>(op.outputs.size());  // It fails again if it ever runs.
  }
}

void Emitter::NoteWrites(std::span<const Edge> inputs) {
  bool has_handle = false;
  for (const Edge& input : inputs) {
    if (input.value->dtype != DType::kResource) continue;
    frozen_->NoteWrite(input.value->constant());
    has_handle = true;
  }
  // An op that writes without being given a handle, as a callback may, can reach any variable.
  if (!has_handle) frozen_->NoteWrite(nullptr);
}

}  // namespace tenon
