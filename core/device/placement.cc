#include "core/device/placement.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <numeric>
#include <optional>

#include "core/base/device_name.h"
#include "core/base/error.h"

namespace tenon::device {
namespace {

struct Visibility {
  static Visibility& Get() {
    static auto* const instance = new Visibility;
    return *instance;
  }

  std::mutex mutex;
  std::optional<std::vector<int>> chosen;
  std::atomic<bool> was_used = false;
};

std::vector<int> Pick(const std::vector<int>& visible, std::string_view list) {
  std::vector<int> picked;
  for (std::string_view rest = list; !rest.empty();) {
    std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    item.remove_prefix(std::min(item.find_first_not_of(' '), item.size()));
    size_t index = 0;
    const auto [end, error] = std::from_chars(item.begin(), item.end(), index);
    Require(error == std::errc() && end == item.end(),
            "visible_device_list must be numbers and commas, but is '", list, "'");
    Require(index < visible.size(), "visible_device_list names GPU ", index, ", but ",
            visible.size(), " are visible", FindGpus().count == 0 ? ": " : "", FindGpus().problem);
    Require(std::ranges::count(picked, visible[index]) == 0, "visible_device_list names GPU ",
            index, " twice");
    picked.push_back(visible[index]);
  }
  return picked;
}

}  // namespace

std::vector<int> VisibleGpus() {
  std::vector<int> all(FindGpus().count);
  if (all.empty()) return all;
  std::iota(all.begin(), all.end(), 0);
  Visibility& visibility = Visibility::Get();
  const std::lock_guard lock(visibility.mutex);
  return visibility.chosen.value_or(all);
}

void SetVisibleGpus(std::span<const int> gpus) {
  for (const int gpu : gpus) {
    Require(gpu >= 0 && gpu < FindGpus().count, "there is no GPU ", gpu);
    Require(std::ranges::count(gpus, gpu) == 1, "GPU ", gpu, " is named twice");
  }
  if (std::ranges::equal(gpus, VisibleGpus())) return;
  Visibility& visibility = Visibility::Get();
  if (visibility.was_used) {
    Fail(Code::kFailedPrecondition, "the visible GPUs cannot change once something has run");
  }
  const std::lock_guard lock(visibility.mutex);
  visibility.chosen.emplace(gpus.begin(), gpus.end());
}

Placement Placement::Of(const GpuOptions& options, bool is_soft, bool logs) {
  Placement placement{.is_soft = is_soft, .logs = logs};
  const GpuUse use = WantedGpuUse();
  if (use == GpuUse::kOff || options.max_count <= 0) return placement;
  if (use == GpuUse::kRequired && FindGpus().count == 0) {
    Fail(Code::kFailedPrecondition, "TENON_GPU=require demands a GPU, but ", FindGpus().problem);
  }
  Visibility::Get().was_used = true;
  placement.gpus = VisibleGpus();
  if (!options.visible_list.empty()) placement.gpus = Pick(placement.gpus, options.visible_list);
  placement.gpus.resize(std::min<size_t>(placement.gpus.size(), options.max_count));
  placement.is_active = !placement.gpus.empty();
  if (placement.is_active) placement.preferred = placement.gpus.front();
  return placement;
}

int Placement::Resolve(std::string_view name) const {
  const std::optional<DeviceName> parsed = name.empty() ? std::nullopt : DeviceName::Parse(name);
  if (!parsed || parsed->type.empty()) return kAnywhere;
  if (parsed->type != "GPU" || gpus.empty()) return kHost;
  if (parsed->id < std::ssize(gpus)) return gpus[std::max(parsed->id, 0)];
  Require(is_soft, "it asks for the device '", name, "', but the last GPU is GPU:", gpus.size() - 1,
          "; allow_soft_placement would run it on GPU:0");
  return gpus.front();
}

std::string Placement::NameOf(int device) const {
  DeviceName name = DeviceName::Cpu(0);
  if (const auto found = std::ranges::find(gpus, device); found != gpus.end()) {
    name.type = "GPU";
    name.id = static_cast<int>(found - gpus.begin());
  }
  return name.ToString();
}

std::string& ThreadDevice() {
  thread_local std::string name;
  return name;
}

}  // namespace tenon::device
