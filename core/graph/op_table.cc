#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/graph/op_def.h"

namespace tenon {

struct OpTable::Entry {
  ~Entry() { delete def.load(); }

  std::string_view name;
  const OpSpec* spec = nullptr;
  mutable std::atomic<const OpDef*> def = nullptr;
};

OpTable::OpTable(std::span<const OpList> lists, GradientFinder find_gradient)
    : find_gradient_(find_gradient) {
  std::vector<std::pair<std::string_view, const OpSpec*>> specs;
  for (const OpList list : lists) {
    for (const OpSpec& spec : list) {
      specs.emplace_back(std::string_view(spec.signature, std::strcspn(spec.signature, "(")),
                         &spec);
    }
  }
  std::ranges::sort(specs);
  entries_ = std::make_unique<Entry[]>(specs.size());
  for (const auto& [name, spec] : specs) {
    entries_[size_].name = name;
    entries_[size_++].spec = spec;
  }
}

OpTable::~OpTable() = default;

const OpDef* OpTable::Find(std::string_view name) const {
  const std::span entries(entries_.get(), size_);
  const auto entry = std::ranges::lower_bound(entries, name, {}, &Entry::name);
  if (entry == entries.end() || entry->name != name) return nullptr;
  const OpDef* def = entry->def.load(std::memory_order_acquire);
  if (def != nullptr) return def;
  auto parsed = std::make_unique<OpDef>(*entry->spec);
  if (find_gradient_ != nullptr) parsed->gradient = find_gradient_(name);
  return entry->def.compare_exchange_strong(def, parsed.get()) ? parsed.release() : def;
}

const OpDef& OpTable::Get(std::string_view name) const {
  const OpDef* def = Find(name);
  if (def == nullptr) Fail(Code::kUnimplemented, "Tenon has no op named ", name);
  return *def;
}

std::vector<std::string_view> OpTable::Names() const {
  std::vector<std::string_view> names;
  for (const Entry& entry : std::span(entries_.get(), size_)) names.push_back(entry.name);
  return names;
}

}  // namespace tenon
