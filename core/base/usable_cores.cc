#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "core/base/parallel.h"

namespace tenon {
namespace {

int CoresInAffinityMask() {
  std::array<cpu_set_t, 8> mask;  // One holds only 1,024 cores, and the kernel may want more.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    return CPU_COUNT_S(sizeof(mask), mask.data());
  }
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

// A control group whose quota binds this process.
struct Group {
  int Cores() const {
    std::string quota;  // "max" or -1 if there is none.
    double period = 0;
    if (is_v2) {
      std::ifstream(directory + "/cpu.max") >> quota >> period;
    } else if (std::ifstream(directory + "/cpu.cfs_quota_us") >> quota && quota != "-1") {
      std::ifstream(directory + "/cpu.cfs_period_us") >> period;
    }
    const double micros = std::strtod(quota.c_str(), nullptr);
    if (micros <= 0 || period <= 0) return INT_MAX;
    return static_cast<int>(std::min<double>(std::ceil(micros / period), INT_MAX));
  }

  std::string directory;
  bool is_v2;
};

bool ListsCpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// Each line is ID:CONTROLLERS:PATH, and that of version 2 has no controllers.
std::string OwnGroup(bool is_v2) {
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (is_v2 ? controllers.empty() : ListsCpu(controllers)) return path;
  }
  return "";
}

// Adds the process's group and those above it. A container's mount shows only what lies below
// `root`.
void AddGroups(std::string root, const std::string& mount, bool is_v2, std::vector<Group>& groups) {
  if (root == "/") root.clear();
  std::string path = OwnGroup(is_v2);
  const bool is_below = path.starts_with(root + "/") && !path.starts_with("/..");
  for (path = is_below ? path.substr(root.size()) : ""; path.size() > 1;
       path.resize(path.rfind('/'))) {
    groups.push_back({mount + path, is_v2});
  }
  groups.push_back({mount, is_v2});
}

std::vector<Group> FindGroups() {
  std::vector<Group> groups;
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    std::string skipped;
    std::string root;
    std::string mount;
    std::string type;
    std::string options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> root >> mount;
    std::istringstream(line.substr(separator)) >> skipped >> type >> skipped >> options;
    if (type == "cgroup2" || ListsCpu(options)) AddGroups(root, mount, type == "cgroup2", groups);
  }
  if (groups.empty()) return {{"/sys/fs/cgroup", true}, {"/sys/fs/cgroup/cpu", false}};
  return groups;
}

// Masks and quotas change while a process runs, and each thread has a mask of its own.
struct Count {
  int cores = 0;
  time_t second = -1;
};
thread_local Count counted;

}  // namespace

int UsableCores() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  Count& count = counted;
  if (count.second == now.tv_sec) return count.cores;
  static const auto* const groups = [] {
    // A forked worker often pins itself first thing.
    pthread_atfork(nullptr, nullptr, [] { counted = {}; });
    return new std::vector(FindGroups());
  }();
  int cores = CoresInAffinityMask();
  for (const Group& group : *groups) cores = std::min(cores, group.Cores());
  count = {std::max(cores, 1), now.tv_sec};
  return count.cores;
}

}  // namespace tenon
