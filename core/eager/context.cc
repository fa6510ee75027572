#include "core/eager/context.h"

#include <algorithm>
#include <cstdio>

#include "core/base/device_name.h"
#include "core/base/log.h"
#include "core/base/printable.h"
#include "core/eager/attrs_hash.h"
#include "core/eager/callable.h"
#include "core/graph/export.h"

namespace tenon::eager {
namespace {

// Far more than the distinct ops of a model. It is for attributes that change on every call.
constexpr size_t kMaxCachedOps = 2048;

void AddFunctionNames(const Attrs& attrs, std::vector<std::string>& names) {
  for (const auto& [name, value] : attrs.entries()) {
    if (value.kind() != AttrKind::kFunction) continue;
    for (const FunctionName& function :
         value.is_list() ? value.Functions() : std::span(&value.Function(), 1)) {
      names.push_back(function.name);
      AddFunctionNames(function.attrs, names);
    }
  }
}

bool HasTensor(const Attrs& attrs) {
  return std::ranges::any_of(attrs.entries(), [](const Attrs::Entry& entry) {
    return entry.second.kind() == AttrKind::kTensor;
  });
}

bool CallsFunctions(const Operation& operation) { return !operation.library().empty(); }

}  // namespace

Context::Context(const OpTable& ops, const SessionOptions& options)
    : ops_(ops), options_(options), grant_(options.threads), logs_ops_(options.logs_placement) {
  options_.optimize = options.ShouldOptimize();
}

Context::~Context() = default;

void Context::FindDevices() const {
  const std::lock_guard lock(placement_mutex_);
  if (has_placement_) return;
  placement_ = options_.FindDevices();
  // Even without GPUs of its own, it may be given another context's tensors.
  placement_.is_active = device::FindGpus().count > 0;
  placement_.is_soft = true;
  has_placement_ = true;
}

std::vector<Handle> Context::Execute(std::string_view name, const Attrs& attrs, Inputs inputs) {
  std::vector<Handle> outputs;
  Execute(name, attrs, inputs, [&](size_t count) {
    outputs.resize(count);
    return std::span(outputs);
  });
  return outputs;
}

void Context::Execute(std::string_view name, const Attrs& attrs, Inputs inputs, OutputRoom room) {
  const std::shared_ptr<Operation> operation = Cached(name, attrs);
  try {
    operation->Execute(inputs, room);
  } catch (const Error& error) {
    // A function that it calls may yet be added.
    if (error.code() == Code::kNotFound && CallsFunctions(*operation)) {
      Evict([&](const Operation& each) { return &each == operation.get(); });
    }
    throw;
  }
}

std::shared_ptr<Operation> Context::Cached(std::string_view name, const Attrs& attrs) {
  const uint64_t hash = Mix(std::hash<std::string_view>()(name), HashOf(attrs));
  const auto find = [&]() -> std::shared_ptr<Operation> {
    for (auto [at, end] = cache_.equal_range(hash); at != end; ++at) {
      if (at->second->def().name == name && at->second->attrs() == attrs) return at->second;
    }
    return nullptr;
  };
  std::unique_lock lock(mutex_);
  if (auto known = find()) return known;
  const bool is_full = kernel_ops_cached_ >= kMaxCachedOps;
  const uint64_t removals = removals_;
  lock.unlock();

  std::shared_ptr<Operation> operation = Prepare(name, attrs);
  if (HasTensor(attrs)) return operation;
  // Functions stay, since they would lose their programs and random streams.
  if (is_full) Evict([](const Operation& each) { return !CallsFunctions(each); });
  lock.lock();
  if (auto known = find()) return known;
  if (removals != removals_) return operation;  // It may call a function that is gone.
  if (!CallsFunctions(*operation)) ++kernel_ops_cached_;
  cache_.emplace(hash, operation);
  return operation;
}

void Context::Evict(FunctionRef<bool(const Operation&)> chosen) {
  std::vector<std::shared_ptr<Operation>> evicted;  // Freed outside the lock.
  const std::lock_guard lock(mutex_);
  std::erase_if(cache_, [&](const Cache::value_type& entry) {
    if (!chosen(*entry.second)) return false;
    evicted.push_back(entry.second);
    if (!CallsFunctions(*entry.second)) --kernel_ops_cached_;
    return true;
  });
}

std::unique_ptr<Operation> Context::Prepare(std::string_view name, Attrs attrs) {
  std::vector<std::string> roots;
  const OpDef* def = ops_.Find(name);
  if (def == nullptr) roots.emplace_back(name);
  AddFunctionNames(attrs, roots);
  FunctionLibrary library = LibraryFor(roots, {});
  if (def == nullptr) def = &library.find(name)->second->signature();
  return std::make_unique<Operation>(*this, *def, std::move(attrs), std::move(library));
}

std::unique_ptr<Operation> Context::Prepare(const std::shared_ptr<const Function>& function,
                                            FunctionLibrary more) {
  FunctionLibrary known = function->callees();
  known[function->name()] = function;
  for (const auto& [name, callee] : more) {
    known.emplace(name, callee);
    known.insert(callee->callees().begin(), callee->callees().end());
  }
  return std::make_unique<Operation>(*this, function->signature(), Attrs(),
                                     LibraryFor({&function->name(), 1}, std::move(known)));
}

// `known`, and the named functions that `roots` are or call.
FunctionLibrary Context::LibraryFor(std::span<const std::string> roots,
                                    FunctionLibrary known) const {
  if (roots.empty()) return known;
  Graph all(ops_);
  all.functions() = known;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [name, named] : functions_) all.functions().emplace(name, named.function);
  }
  const bool has_more = all.functions().size() > known.size();
  for (const std::string& name : roots) {
    const auto root = all.FindFunction(name);
    if (root == nullptr) Fail(Code::kNotFound, "there is no op or function named '", name, "'");
    known.emplace(name, root);
    if (!has_more) continue;
    all.functions().insert(root->callees().begin(), root->callees().end());
    const auto resolved = root->WithCalleesFrom(all);
    known.insert(resolved->callees().begin(), resolved->callees().end());
  }
  return known;
}

std::shared_ptr<const Function> Context::FindFunction(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = functions_.find(name);
  return found != functions_.end() ? found->second.function : nullptr;
}

std::shared_ptr<const OpDef> Context::Signature(std::string_view name) const {
  if (const OpDef* def = ops_.Find(name)) return {std::shared_ptr<void>(), def};
  const auto function = FindFunction(name);
  if (function == nullptr) Fail(Code::kNotFound, "there is no op or function named '", name, "'");
  return {function, &function->signature()};
}

void Context::AddFunction(const std::shared_ptr<const Function>& function) {
  const std::string& name = function->name();
  Require(!name.empty(), "a function needs a name");
  Require(ops_.Find(name) == nullptr, "cannot add function '", name, "': an op has that name");
  const std::lock_guard lock(mutex_);
  Named& named = functions_.try_emplace(name, Named{function, 0}).first->second;
  Require(named.function == function || named.function->IsSameAs(*function),
          "cannot add function '", name, "': the context has another of that name");
  ++named.additions;
}

void Context::RemoveFunction(std::string_view name) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = functions_.find(name);
    Require(found != functions_.end(), "the context has no function named '", name, "'");
    if (--found->second.additions > 0) return;
    functions_.erase(found);
    ++removals_;
  }
  Evict([&](const Operation& each) { return each.library().contains(name); });
}

bool Context::HasFunction(std::string_view name) const { return FindFunction(name) != nullptr; }

void Context::ClearCaches() {
  Evict([](const Operation&) { return true; });
  kernel_state_.RestartStreams();
}

void Context::RemoveAllFunctions() {
  {
    const std::lock_guard lock(mutex_);
    functions_.clear();
    ++removals_;
  }
  Evict([](const Operation& each) { return CallsFunctions(each); });
}

void Context::LogOp(const std::string& name) {
  const std::string line = StrCat("Executing op ", Printable(name), " in device ", kDefaultDevice);
  if (!SendToLogListeners(line)) std::fprintf(stderr, "%s\n", line.c_str());
}

void Context::CollectGraphs(bool collects) {
  collects_graphs_ = collects;
  if (!collects) TakeCollectedGraphs();
}

void Context::NoteCall(const Callable& callable) {
  if (!collects_graphs_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  const FunctionName& function = callable.function();
  if (collected_graphs_.contains(function.name)) return;
  std::string graph = SerializeGraph(Instantiate(callable.graph(), function)->graph);
  collected_graphs_[function.name] = std::move(graph);
}

std::vector<std::string> Context::TakeCollectedGraphs() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> graphs;
  for (auto& [name, graph] : collected_graphs_) graphs.push_back(std::move(graph));
  collected_graphs_.clear();
  return graphs;
}

}  // namespace tenon::eager
