// Reading a checkpoint belongs to no session or context, and so has no thread count of its own. It
// may use as many threads as the most generous of those that exist, so it is never what starts one.
#pragma once

#include <atomic>

namespace tenon {

// A session's or context's thread count, for as long as that lives. 0 means every core.
class ThreadGrant {
 public:
  explicit ThreadGrant(int threads);
  ~ThreadGrant();
  ThreadGrant(const ThreadGrant&) = delete;
  ThreadGrant& operator=(const ThreadGrant&) = delete;

  int threads() const { return threads_.load(std::memory_order_relaxed); }
  void set_threads(int threads);

 private:
  std::atomic<int> threads_;
};

// For a CallScope. It is 1 if there is no grant.
int MostGrantedThreads();

}  // namespace tenon
