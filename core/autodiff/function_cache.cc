#include "core/autodiff/function_cache.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace tenon::autodiff {
namespace {

struct Cache {
  struct Entry {
    // A name may stand for another function in another graph.
    std::vector<std::weak_ptr<const Function>> others;
    std::shared_ptr<const void> value;
  };

  std::mutex mutex;
  std::map<std::string, Entry> entries;
};

}  // namespace

std::shared_ptr<const void> FindOrDerive(const Graph& owner,
                                         std::span<const FunctionName> functions, std::string key,
                                         FunctionRef<std::shared_ptr<const void>()> derive) {
  std::vector<std::shared_ptr<const Function>> found;
  for (const FunctionName& function : functions) {
    found.push_back(owner.FindFunction(function.name));
    if (found.back() == nullptr) return derive();
    if (!found.back()->signature().attrs.empty()) return derive();
    key += StrCat("|", function.name);
  }
  for (const auto& [function, gradient] : owner.gradients()) {
    key += StrCat("|", function, ">", gradient);
  }
  const auto cache = std::static_pointer_cast<Cache>(
      found[0]->Attachment([]() -> std::shared_ptr<void> { return std::make_shared<Cache>(); }));
  const auto others = std::span(found).subspan(1);
  const auto fits = [&](const Cache::Entry& entry) {
    return entry.value != nullptr &&
           std::ranges::equal(entry.others, others, {}, &std::weak_ptr<const Function>::lock);
  };
  {
    const std::lock_guard lock(cache->mutex);
    if (const Cache::Entry& entry = cache->entries[key]; fits(entry)) return entry.value;
  }
  // Unlocked, since deriving may run a custom gradient, which may do anything.
  std::shared_ptr<const void> value = derive();
  const std::lock_guard lock(cache->mutex);
  Cache::Entry& entry = cache->entries[key];
  if (!fits(entry)) entry = {{others.begin(), others.end()}, std::move(value)};
  return entry.value;
}

std::string KeyOf(const std::vector<bool>& flags) {
  std::string key;
  for (const bool flag : flags) key += flag ? '1' : '0';
  return key + ';';
}

std::string KeyOf(std::span<const TensorFacts> facts) {
  std::string key;
  for (const TensorFacts& tensor : facts) {
    AppendTo(key, tensor.shape);
    for (const HandleType& held : tensor.handle) key += StrCat(held.dtype, held.shape);
    key += ';';
  }
  return key;
}

}  // namespace tenon::autodiff
