#include "core/autodiff/custom_gradients.h"

#include <map>
#include <mutex>

namespace tenon::autodiff {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const CustomGradient>, std::less<>> gradients;
};

// Never destroyed: at exit, the users' code that frees an entry may be gone.
Registry& TheRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

}  // namespace

// Both free the old entry after unlocking, since freeing it runs the user's code.
void RegisterGradient(std::string name, CustomGradient gradient) {
  auto entry = std::make_shared<const CustomGradient>(std::move(gradient));
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().gradients[std::move(name)].swap(entry);
}

void UnregisterGradient(std::string_view name) {
  std::shared_ptr<const CustomGradient> entry;
  const std::lock_guard lock(TheRegistry().mutex);
  auto& gradients = TheRegistry().gradients;
  if (const auto found = gradients.find(name); found != gradients.end()) {
    entry = std::move(found->second);
    gradients.erase(found);
  }
}

std::shared_ptr<const CustomGradient> FindCustomGradient(std::string_view name) {
  const std::lock_guard lock(TheRegistry().mutex);
  const auto& gradients = TheRegistry().gradients;
  const auto found = gradients.find(name);
  return found == gradients.end() ? nullptr : found->second;
}

}  // namespace tenon::autodiff
