#include "core/passes/ir.h"

#include <algorithm>
#include <unordered_set>

#include "core/base/printable.h"
#include "core/graph/inference.h"
#include "core/ops/builtin.h"

namespace tenon {
namespace {

constexpr size_t kMaxInternedBytes = 64;
constexpr int kNearPlaces = 32;

// The guards of `last` and of the instructions that lead to it from `inputs`.
std::vector<Instr*> GuardsBetween(const std::vector<Value*>& inputs, Instr* last) {
  std::vector<Instr*> guards;
  std::vector<Instr*> visited = {last};
  for (size_t i = 0; i < visited.size(); ++i) {
    for (Instr* guard : visited[i]->guards) {
      if (std::ranges::count(guards, guard) == 0) guards.push_back(guard);
    }
    for (Value* input : visited[i]->inputs) {
      if (input->may_be_dead() && input->producer->is_pure() &&
          std::ranges::count(inputs, input) == 0 &&
          std::ranges::count(visited, input->producer) == 0) {
        visited.push_back(input->producer);
      }
    }
  }
  return guards;
}

}  // namespace

Instr* Value::sole_user() const {
  if (is_result || users.empty()) return nullptr;
  const bool is_sole = std::ranges::all_of(users, [&](Instr* user) { return user == users[0]; });
  return is_sole ? users[0] : nullptr;
}

bool Value::may_be_dead() const {
  return producer != nullptr && (producer->may_be_dead || producer->routing == Routing::kSwitch);
}

bool Instr::IsAnyOf(std::initializer_list<std::string_view> op_names) const {
  return std::ranges::find(op_names, op->name) != op_names.end();
}

bool Instr::is_pure() const {
  return routing <= Routing::kView && op->def->spec.effect == Effect::kPure &&
         !op->def->Has(kSessionConstant);
}

Value* Body::AddParam(DType dtype, const Shape& shape) {
  Value* value = params_.emplace_back(&values_.emplace_back());
  value->dtype = dtype;
  value->facts.shape = shape;
  return value;
}

void Body::AddResult(Value* value) {
  NotePlace(nullptr, value, static_cast<int>(results_.size()));
  results_.push_back(value);
  if (value != nullptr) value->is_result = true;
}

void Body::SetResult(int index, Value* value) {
  NotePlace(nullptr, value, index);
  results_[index] = value;
  value->is_result = true;
}

Value* Body::Constant(Tensor tensor) {
  if (tensor.is_borrowed()) tensor = tensor.Clone();
  const bool by_content = IsPlain(tensor.dtype()) && tensor.bytes() <= kMaxInternedBytes;
  Value*& value =
      constants_[by_content ? StrCat(tensor, std::string_view(tensor.data<char>(), tensor.bytes()))
                            : StrCat(reinterpret_cast<uintptr_t>(tensor.data()), tensor)];
  if (value == nullptr) value = &values_.emplace_back();
  value->dtype = tensor.dtype();
  value->facts.shape = tensor.shape();
  value->facts.value = std::move(tensor);
  return value;
}

Instr* Body::Add(Instr* before, std::shared_ptr<const TypedOp> op, std::string name,
                 std::span<Value* const> inputs, std::span<Instr* const> guards) {
  const auto position = instrs_.emplace(before != nullptr ? before->position : instrs_.end());
  Instr* instr = &*position;
  instr->position = position;
  instr->op = std::move(op);
  instr->name = std::move(name);
  instr->device = device;
  if (const OpDef* def = instr->op->def; def == nullptr || def->Has(kEngineOp)) {
    instr->routing = Routing::kUnrunnable;
  } else if (def->Has(kViewOfInput)) {
    instr->routing = Routing::kView;
  }
  instr->may_be_dead = !guards.empty();
  instr->guards.assign(guards.begin(), guards.end());
  for (Instr* guard : guards) guard->guarded.push_back(instr);
  instr->inputs.reserve(inputs.size());
  for (Value* input : inputs) AddInput(instr, input);
  for (const Port& port : instr->op->outputs) {
    Value* output = instr->outputs.emplace_back(&values_.emplace_back());
    output->dtype = port.carried();
    output->producer = instr;
  }
  return instr;
}

Instr* Body::Insert(Instr* model, std::string_view op, const std::vector<Value*>& inputs,
                    Attrs attrs) {
  std::vector<DType> dtypes;
  std::vector<const TensorFacts*> facts;
  for (const Value* input : inputs) {
    dtypes.push_back(input->dtype);
    facts.push_back(&input->facts);
  }
  Instr* instr = Add(model, MakeTypedOp(BuiltinOps().Get(op), std::move(attrs), dtypes),
                     model->name, inputs, GuardsBetween(inputs, model));
  instr->device = model->device;
  try {
    std::vector<TensorFacts> outputs = InferShapes(*instr->op, facts);
    for (size_t i = 0; i < outputs.size(); ++i) instr->outputs[i]->facts = std::move(outputs[i]);
  } catch (const Error&) {
    return instr;  // It reports the error itself, if it ever runs.
  }
  return instr;
}

Instr* Body::Replace(Instr* last, std::string_view op, const std::vector<Value*>& inputs,
                     Attrs attrs) {
  Instr* instr = Insert(last, op, inputs, std::move(attrs));
  Redirect(last, instr);
  return instr;
}

void Body::Redirect(Instr* from, Instr* to) {
  for (size_t i = 0; i < std::min(from->outputs.size(), to->outputs.size()); ++i) {
    ReplaceUses(from->outputs[i], to->outputs[i]);
  }
  to->pinned |= std::exchange(from->pinned, false);
  for (Instr* instr : std::exchange(from->guarded, {})) {
    std::ranges::replace(instr->guards, from, to);
    to->guarded.push_back(instr);
  }
}

void Body::ReplaceUses(Value* from, Value* to) {
  for (Instr* user : std::exchange(from->users, {})) {
    const int index = TakePlace(user, from);
    NotePlace(user, to, index);
    user->inputs[index] = to;
    to->users.push_back(user);
  }
  if (from == to || !std::exchange(from->is_result, false)) return;
  for (int index = 0; (index = TakePlace(nullptr, from)) >= 0;) SetResult(index, to);
  to->is_result = true;
}

void Body::NotePlace(const Instr* user, const Value* value, int index) {
  if (index >= kNearPlaces) far_places_.emplace(std::pair(user, value), index);
}

int Body::TakePlace(const Instr* user, const Value* value) {
  const std::vector<Value*>& values = user != nullptr ? user->inputs : results_;
  for (int index = 0; index < kNearPlaces && index < std::ssize(values); ++index) {
    if (values[index] == value) return index;
  }
  while (const auto place = far_places_.extract(std::pair(user, value))) {
    const int index = place.mapped();
    if (index < std::ssize(values) && values[index] == value) return index;
  }
  return -1;
}

void Body::AddInput(Instr* instr, Value* input) {
  NotePlace(instr, input, static_cast<int>(instr->inputs.size()));
  instr->inputs.push_back(input);
  input->users.push_back(instr);
  instr->may_be_dead |= input->may_be_dead();
}

void Body::SetInput(Instr* instr, int index, Value* input) {
  std::vector<Instr*>& users = instr->inputs[index]->users;
  users.erase(std::ranges::find(users, instr));
  NotePlace(instr, input, index);
  instr->inputs[index] = input;
  input->users.push_back(instr);
  instr->may_be_dead |= input->may_be_dead();
}

void Body::RemoveUnused() {
  // Marking from the roots also removes loop-carried values that only feed themselves.
  std::unordered_set<const Instr*> needed(instrs_.size());
  std::vector<const Instr*> pending;
  const auto need = [&](const Instr* instr) {
    if (instr != nullptr && needed.insert(instr).second) pending.push_back(instr);
  };
  for (const Value* result : results_) need(result != nullptr ? result->producer : nullptr);
  for (const Instr& instr : instrs_) need(instr.pinned ? &instr : nullptr);
  while (!pending.empty()) {
    const Instr* instr = pending.back();
    pending.pop_back();
    for (const Value* input : instr->inputs) need(input->producer);
    for (const Instr* guard : instr->guards) need(guard);
  }
  const auto is_unneeded = [&](const Instr* instr) { return !needed.contains(instr); };
  if (needed.size() < instrs_.size()) {
    for (Value& value : values_) std::erase_if(value.users, is_unneeded);
    for (Instr& instr : instrs_) std::erase_if(instr.guarded, is_unneeded);
    instrs_.remove_if([&](const Instr& instr) { return is_unneeded(&instr); });
  }
  for (Value& value : values_) {
    if (!value.is_used()) value.facts.value = Tensor();
  }
}

void AppendTo(std::string& out, const Body& body) {
  std::unordered_map<const Value*, size_t> numbers;
  const auto append_values = [&](const std::vector<Value*>& values) {
    for (const Value* value : values) {
      if (value == nullptr) {
        out += " same";
      } else if (value->constant() != nullptr) {
        out += StrCat(" const:", *value->constant());
      } else {
        out += StrCat(" %", numbers.emplace(value, numbers.size()).first->second, value->shape());
      }
    }
  };
  out += "params";
  append_values(body.params());
  for (const Instr& instr : body.instrs()) {
    out += StrCat("\n", Printable(instr.op->name));
    if (const AttrValue* gpu = instr.attrs().Find("_gpu"); gpu != nullptr && gpu->Int() >= 0) {
      out += StrCat("@GPU", gpu->Int());
    }
    append_values(instr.inputs);
    out += " ->";
    append_values(instr.outputs);
  }
  out += "\nresults";
  append_values(body.results());
  out += "\n";
}

}  // namespace tenon
