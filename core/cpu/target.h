// The instruction sets for which vector kernels are compiled, and the choice among them.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <vector>

namespace tenon {

enum class CpuTarget : uint8_t {
  kPortable,  // What every CPU of the architecture has: one lane on x86-64, NEON on arm64.
  kAvx2,
  kAvx512,
};

// "portable", "avx2" or "avx512".
std::string_view NameOf(CpuTarget target);

// The targets that this CPU can run, slowest first.
std::vector<CpuTarget> RunnableCpuTargets();

namespace target_internal {
extern std::atomic<CpuTarget> current;
}  // namespace target_internal

// The fastest runnable target, or the runnable one that the environment variable TENON_CPU_TARGET
// named when the library was loaded.
inline CpuTarget CurrentCpuTarget() {
  return target_internal::current.load(std::memory_order_relaxed);
}

// For tests: switches the whole process to a runnable target. Whatever was packed or bound under
// one target must not be run under another.
class ScopedCpuTarget {
 public:
  explicit ScopedCpuTarget(CpuTarget target) : outer_(target_internal::current.exchange(target)) {}
  ~ScopedCpuTarget() { target_internal::current = outer_; }
  ScopedCpuTarget(const ScopedCpuTarget&) = delete;
  ScopedCpuTarget& operator=(const ScopedCpuTarget&) = delete;

 private:
  CpuTarget outer_;
};

}  // namespace tenon
