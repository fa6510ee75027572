#include "core/cpu/target.h"

#include <cstdlib>

namespace tenon {
namespace {

CpuTarget InitialTarget() {
  const std::vector<CpuTarget> runnable = RunnableCpuTargets();
  if (const char* wanted = std::getenv("TENON_CPU_TARGET")) {
    for (const CpuTarget target : runnable) {
      if (NameOf(target) == wanted) return target;
    }
  }
  return runnable.back();
}

}  // namespace

std::atomic<CpuTarget> target_internal::current = InitialTarget();

std::string_view NameOf(CpuTarget target) {
  constexpr std::string_view kNames[] = {"portable", "avx2", "avx512"};
  return kNames[static_cast<int>(target)];
}

std::vector<CpuTarget> RunnableCpuTargets() {
  std::vector<CpuTarget> targets = {CpuTarget::kPortable};
#if defined(__x86_64__)
  // Hypervisors mask features one by one, so none is taken to imply another.
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("sse4.2"))) {
    return targets;
  }
  targets.push_back(CpuTarget::kAvx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    targets.push_back(CpuTarget::kAvx512);
  }
#endif
  return targets;
}

}  // namespace tenon
