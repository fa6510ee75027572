#include "core/graph/resources.h"

#include <map>
#include <mutex>
#include <unordered_map>

#include "core/graph/attrs.h"

namespace tenon {
namespace {

// The shared name by which TensorFlow asks for a resource that no other node can reach.
constexpr std::string_view kAnonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

std::string_view OptionalString(const Attrs& attrs, std::string_view name) {
  return attrs.Has(name) ? std::string_view(attrs.String(name)) : std::string_view();
}

struct DerivedForm {
  // Holding the source keeps its address from being reused and its elements from changing.
  Tensor source;
  std::once_flag built;
  std::shared_ptr<const void> form;
};

}  // namespace

struct Resources::State {
  std::mutex mutex;
  std::unordered_map<std::string, ObjectRef> shared;
  std::map<std::string, std::shared_ptr<void>, std::less<>> node_states;
  std::unordered_map<std::string, std::weak_ptr<DerivedForm>> derived;
  size_t derived_sweep_size = 64;
};

Resources::Resources() : state_(std::make_unique<State>()) {}
Resources::~Resources() = default;

bool Resources::IsAnonymous(const Attrs& attrs) {
  return OptionalString(attrs, "shared_name") == kAnonymousName;
}

ObjectRef Resources::Shared(std::string_view kind, const Attrs& attrs, std::string_view node_name,
                            FunctionRef<ObjectRef(const std::string&)> make) {
  if (IsAnonymous(attrs)) return make(std::string(node_name));
  const std::string_view shared_name = OptionalString(attrs, "shared_name");
  const std::string name(shared_name.empty() ? node_name : shared_name);
  const std::string_view container = OptionalString(attrs, "container");
  const std::string key =
      StrCat(kind, '\0', container.empty() ? "localhost" : container, '\0', name);
  const std::lock_guard lock(state_->mutex);
  ObjectRef& resource = state_->shared[key];
  if (resource == nullptr) resource = make(name);
  return resource;
}

void Resources::ForgetNodeStates(std::string_view prefix) {
  const std::lock_guard lock(state_->mutex);
  auto& states = state_->node_states;
  auto each = states.lower_bound(prefix);
  while (each != states.end() && each->first.starts_with(prefix)) each = states.erase(each);
}

std::shared_ptr<void> Resources::NodeState(std::string_view node_name,
                                           FunctionRef<std::shared_ptr<void>()> make) {
  const std::lock_guard lock(state_->mutex);
  auto found = state_->node_states.find(node_name);
  if (found == state_->node_states.end()) {
    found = state_->node_states.emplace(node_name, make()).first;
  }
  return found->second;
}

std::shared_ptr<const void> Resources::Derived(const Tensor& source, std::string_view layout,
                                               FunctionRef<std::shared_ptr<const void>()> make) {
  if (source.is_borrowed()) return make();
  const std::string key = StrCat(reinterpret_cast<uintptr_t>(source.data()), source, layout);
  std::shared_ptr<DerivedForm> entry;
  {
    const std::lock_guard lock(state_->mutex);
    if (state_->derived.size() >= state_->derived_sweep_size) {
      std::erase_if(state_->derived, [](const auto& each) { return each.second.expired(); });
      state_->derived_sweep_size = 2 * state_->derived.size() + 64;
    }
    std::weak_ptr<DerivedForm>& known = state_->derived[key];
    entry = known.lock();
    if (entry == nullptr) {
      known = entry = std::make_shared<DerivedForm>();
      entry->source = source;
    }
  }
  std::call_once(entry->built, [&] { entry->form = make(); });
  return {entry, entry->form.get()};
}

}  // namespace tenon
