#include "core/base/thread_grant.h"

#include <algorithm>
#include <array>

namespace tenon {
namespace {

constexpr int kMostThreads = 64;  // A call uses no more.

std::atomic<int>& GrantsOf(int threads) {
  static constinit std::array<std::atomic<int>, kMostThreads + 1> counts = {};
  return counts[std::clamp(threads, 0, kMostThreads)];
}

}  // namespace

ThreadGrant::ThreadGrant(int threads) : threads_(threads) { ++GrantsOf(threads); }

ThreadGrant::~ThreadGrant() { --GrantsOf(threads_); }

void ThreadGrant::set_threads(int threads) {
  ++GrantsOf(threads);
  --GrantsOf(threads_.exchange(threads));
}

int MostGrantedThreads() {
  if (GrantsOf(0) > 0) return 0;
  int threads = kMostThreads;
  while (threads > 1 && GrantsOf(threads) <= 0) --threads;
  return threads;
}

}  // namespace tenon
