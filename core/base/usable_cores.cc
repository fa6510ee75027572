#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>

#include "core/base/parallel.h"

namespace tenon {
namespace {

int CoresInAffinityMask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

// An unlimited quota is written as "max" or -1.
int CoresInQuota(const std::string& quota, double period) {
  const double micros = std::strtod(quota.c_str(), nullptr);
  return micros > 0 && period > 0 ? static_cast<int>(std::ceil(micros / period)) : INT_MAX;
}

int CoresInCgroupV1() {
  std::string quota;
  double period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  return CoresInQuota(quota, period);
}

// The tightest limit on the way from this process's group up to the root.
int CoresInCgroupV2() {
  std::string group;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (line.starts_with("0::/")) group = line.substr(3);
  }
  for (int cores = INT_MAX;; group.resize(group.rfind('/'))) {
    std::string quota;
    double period = 0;
    std::ifstream("/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period;
    cores = std::min(cores, CoresInQuota(quota, period));
    if (group.empty()) return cores;
  }
}

}  // namespace

int UsableCores() {
  static const int cores =
      std::max(1, std::min({CoresInAffinityMask(), CoresInCgroupV1(), CoresInCgroupV2()}));
  return cores;
}

}  // namespace tenon
