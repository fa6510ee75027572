#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/base/thread_grant.h"
#include "core/eager/operation.h"

namespace tenon::eager {

// What eager ops share: functions by name, named resources, random streams and cached kernels.
// Safe to use from many threads.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const OpTable& ops, const SessionOptions& options);
  ~Context();

  const OpTable& ops() const { return ops_; }
  const SessionOptions& options() const { return options_; }
  // The first call looks for GPUs, and throws if one is demanded and missing.
  const device::Placement& placement() const {
    if (!has_placement_.load(std::memory_order_acquire)) [[unlikely]] {
      FindDevices();
    }
    return placement_;
  }
  KernelState& kernel_state() { return kernel_state_; }
  int threads() const { return grant_.threads(); }
  void set_threads(int threads) { grant_.set_threads(threads); }

  // Runs an op or a named function, and lets the thread's recorder see it. Type and length
  // attributes that are missing follow from the inputs.
  std::vector<Handle> Execute(std::string_view name, const Attrs& attrs, Inputs inputs);
  void Execute(std::string_view name, const Attrs& attrs, Inputs inputs, OutputRoom room);

  // These make what Execute would find in its cache. The context must outlive the result.
  std::unique_ptr<Operation> Prepare(std::string_view name, Attrs attrs);
  // What `function` calls is looked for among its callees(), in `more`, and then here.
  std::unique_ptr<Operation> Prepare(const std::shared_ptr<const Function>& function,
                                     FunctionLibrary more);

  // That of a named function or an op. Throws NOT_FOUND.
  std::shared_ptr<const OpDef> Signature(std::string_view name) const;
  // Adding the same function again is counted.
  void AddFunction(const std::shared_ptr<const Function>& function);
  void RemoveFunction(std::string_view name);
  bool HasFunction(std::string_view name) const;

  // Also starts every seeded random stream again.
  void ClearCaches();
  // The cached calls of named functions own the context, so it dies only after this.
  void RemoveAllFunctions();

  void set_logs_ops(bool logs) { logs_ops_ = logs; }
  void NoteOp(const std::string& name) const {
    if (logs_ops_.load(std::memory_order_relaxed)) LogOp(name);
  }
  // Turning it off drops what was collected.
  void CollectGraphs(bool collects);
  void NoteCall(const Callable& callable);
  // The serialised GraphDefs of the functions that were called since the last time.
  std::vector<std::string> TakeCollectedGraphs();

 private:
  struct Named {
    std::shared_ptr<const Function> function;
    int additions;
  };
  using Cache = std::unordered_multimap<uint64_t, std::shared_ptr<Operation>>;

  void FindDevices() const;
  static void LogOp(const std::string& name);
  std::shared_ptr<const Function> FindFunction(std::string_view name) const;
  FunctionLibrary LibraryFor(std::span<const std::string> roots, FunctionLibrary known) const;
  std::shared_ptr<Operation> Cached(std::string_view name, const Attrs& attrs);
  void Evict(FunctionRef<bool(const Operation&)> chosen);

  const OpTable& ops_;
  SessionOptions options_;
  mutable std::mutex placement_mutex_;
  mutable std::atomic<bool> has_placement_ = false;
  mutable device::Placement placement_;
  ThreadGrant grant_;
  std::atomic<bool> logs_ops_;
  std::atomic<bool> collects_graphs_ = false;
  KernelState kernel_state_;

  mutable std::mutex mutex_;
  std::map<std::string, Named, std::less<>> functions_;
  Cache cache_;
  size_t kernel_ops_cached_ = 0;
  uint64_t removals_ = 0;
  std::map<std::string, std::string> collected_graphs_;  // By function.
};

}  // namespace tenon::eager
