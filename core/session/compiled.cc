#include "core/session/compiled.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/ops/state/session_tensors.h"
#include "core/passes/optimize.h"
#include "core/passes/place.h"

namespace tenon {
namespace {

bool HasChanged(const FrozenVariable& frozen) {
  return frozen.variable->version() != frozen.version;
}

}  // namespace

// The epoch is read before any variable is, so that no write can go unseen.
Compiled::Compiled(const Graph& graph, const LowerRequest& request, Resources& resources,
                   int patience, bool keeps_results_on_device)
    : graph_(graph),
      feed_types_(request.feed_types.begin(), request.feed_types.end()),
      feed_values_(request.feed_values.begin(), request.feed_values.end()),
      changing_(request.changing_variables.begin(), request.changing_variables.end()),
      patience_(patience),
      checked_epoch_(Variable::epoch()) {
  const std::shared_lock lock(graph.mutex());
  graph_version_ = graph.Observe();
  const std::vector<Output> fetches = AddKeptResults(request, resources);
  LowerRequest extended = request;
  extended.fetches = fetches;
  Lowered lowered = Lower(graph, extended, resources);
  const bool for_gpu =
      request.placement != nullptr && MayUseGpu(lowered.module, *request.placement);
  if (request.optimize) Optimize(lowered.module, for_gpu);
  if (request.placement != nullptr) {
    PlaceOnDevices(lowered.module, request, keeps_results_on_device);
  }
  if (std::getenv("TENON_PRINT_PROGRAMS") != nullptr) {
    for (const Body& body : lowered.module) std::fputs(StrCat(body, "\n").c_str(), stderr);
  }
  programs_ = BuildPrograms(lowered.module, request.optimize);
  frozen_ = std::move(lowered.frozen_variables);
}

std::vector<Output> Compiled::AddKeptResults(const LowerRequest& request, Resources& resources) {
  std::vector<Output> fetches(request.fetches.begin(), request.fetches.end());
  for (size_t i = 0; i < request.fetches.size(); ++i) {
    const Node& node = *request.fetches[i].node;
    if (node.op->def == nullptr || !SessionTensors::IsMadeBy(node.op->name) ||
        std::ranges::count(request.feeds, request.fetches[i]) > 0) {
      continue;
    }
    session_tensors_ = &SessionTensors::Of(resources);
    kept_results_.resize(request.fetches.size(), -1);
    kept_results_[i] = static_cast<int>(fetches.size());
    fetches.push_back(node.inputs[0]);
  }
  return fetches;
}

void Compiled::PlaceOnDevices(Module& module, const LowerRequest& request,
                              bool keeps_results) const {
  const device::Placement& placement = *request.placement;
  std::vector<int> devices(request.fetches.size(),
                           keeps_results ? device::kAnywhere : device::kHost);
  for (int i = 0; i < std::ssize(request.fetches); ++i) {
    if (KeptResult(i) < 0) continue;
    const Node& node = *request.fetches[i].node;
    devices.push_back(
        DeviceOfKeptTensor(placement, placement.Resolve(node.device), node.op->inputs[0].dtype));
  }
  device::TheCounters().fallbacks += std::ssize(Place(module, placement, devices));
}

void Compiled::KeepIfHandle(int fetch, const Tensor& result, Frame& frame) const {
  if (KeptResult(fetch) < 0) return;
  Tensor value;
  frame.TakeResult(KeptResult(fetch), value);
  session_tensors_->Keep(result, std::move(value));
}

bool Compiled::Accepts(Feeds feeds) const {
  for (size_t i = 0; i < feeds.size(); ++i) {
    const HandleType& assumed = feed_types_[i];
    if (assumed.dtype != feeds[i]->dtype() || !assumed.shape.IsCompatibleWith(feeds[i]->shape())) {
      return false;
    }
  }
  for (size_t i = 0; i < feed_values_.size(); ++i) {
    if (feed_values_[i] && !Identical(feed_values_[i], *feeds[i])) return false;
  }
  return true;
}

bool Compiled::IsCurrent() {
  if (is_retired() || graph_.version() != graph_version_) return false;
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
