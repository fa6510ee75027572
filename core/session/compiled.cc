#include "core/session/compiled.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/passes/optimize.h"

namespace tenon {
namespace {

bool HasChanged(const FrozenVariable& frozen) {
  return frozen.variable->version() != frozen.version;
}

}  // namespace

// The epoch is read before any variable is, so that no write can go unseen.
Compiled::Compiled(const Graph& graph, const LowerRequest& request, Resources& resources,
                   int patience)
    : feed_types_(request.feed_types.begin(), request.feed_types.end()),
      changing_(request.changing_variables.begin(), request.changing_variables.end()),
      patience_(patience),
      checked_epoch_(Variable::epoch()) {
  const std::shared_lock lock(graph.mutex());
  Lowered lowered = Lower(graph, request, resources);
  if (request.optimize) Optimize(lowered.module);
  if (std::getenv("TENON_PRINT_PROGRAMS") != nullptr) {
    for (const Body& body : lowered.module) std::fputs(StrCat(body, "\n").c_str(), stderr);
  }
  programs_ = BuildPrograms(lowered.module, request.optimize);
  frozen_ = std::move(lowered.frozen_variables);
}

bool Compiled::Accepts(Feeds feeds) const {
  for (size_t i = 0; i < feeds.size(); ++i) {
    const HandleType& assumed = feed_types_[i];
    if (assumed.dtype != feeds[i]->dtype() || !assumed.shape.IsCompatibleWith(feeds[i]->shape())) {
      return false;
    }
  }
  return true;
}

bool Compiled::IsCurrent() {
  if (is_retired()) return false;
  if (const uint64_t epoch = Variable::epoch(); epoch != checked_epoch_.load()) {
    if (std::ranges::any_of(frozen_, HasChanged)) return false;
    checked_epoch_ = epoch;
  }
  if (changing_.empty()) return true;
  uint64_t versions = 0;
  for (const auto& variable : changing_) versions += variable->version();
  quiet_calls_ = changing_versions_.exchange(versions) == versions ? quiet_calls_ + 1 : 0;
  return !has_settled();
}

std::vector<std::shared_ptr<Variable>> Compiled::ChangingVariables() const {
  std::vector<std::shared_ptr<Variable>> changing;
  if (!has_settled()) changing = changing_;
  for (const FrozenVariable& frozen : frozen_) {
    if (HasChanged(frozen)) changing.push_back(frozen.variable);
  }
  return changing;
}

}  // namespace tenon
