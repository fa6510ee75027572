#pragma once

#include <atomic>
#include <cstdint>
#include <shared_mutex>
#include <span>
#include <string>
#include <string_view>

#include "core/base/function_ref.h"
#include "core/base/tensor.h"

namespace tenon {

// A resource or reference variable. Every write goes through this class and raises the version,
// which is what lets programs treat a variable as a constant until it changes. Using one that is
// not initialised throws FAILED_PRECONDITION. Safe to use from many threads.
class Variable final : public Object {
 public:
  static constexpr std::string_view kKind = "variable";

  Variable(std::string name, DType dtype) : name_(std::move(name)), dtype_(dtype) {}

  std::string_view kind() const override { return kKind; }
  const std::string& name() const { return name_; }
  // As declared by the node that first named it.
  DType dtype() const { return dtype_; }
  bool is_initialized() const;

  // A snapshot. While it is held, the next update must first copy the whole value.
  Tensor Read() const;
  // Reads in place, holding off writers: for gathers from large tables.
  void Inspect(FunctionRef<void(const Tensor&)> read) const;

  // An empty Tensor makes the variable uninitialised.
  void Assign(Tensor value);
  // Changes the value in place, copying it first if it is shared. Validate before writing.
  void Update(FunctionRef<void(Tensor&)> write);
  // Likewise for several variables at once, which may repeat.
  static void Update(std::span<Variable* const> variables,
                     FunctionRef<void(std::span<Tensor* const>)> write);

  struct Watched {
    Tensor value;  // Empty if uninitialised.
    uint64_t version;
  };
  // A snapshot, after which the next write also raises epoch().
  Watched Watch();
  uint64_t version() const { return version_.load(); }
  // While this stays the same, no watched variable in the process has changed.
  static uint64_t epoch();

 private:
  void RequireInitialized() const;
  void NoteWrite();

  const std::string name_;
  const DType dtype_;
  mutable std::shared_mutex mutex_;
  Tensor value_;
  bool watched_ = false;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace tenon
