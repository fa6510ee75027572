#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "core/base/tensor.h"

namespace tenon {

// The strings that the caller has fed to the run on this thread. A confined node may use them as
// paths. Nothing is looked at or copied until one asks.
class FedPaths {
 public:
  // The feeds must outlive it.
  explicit FedPaths(std::span<const Tensor* const> feeds);
  FedPaths(const FedPaths&) = delete;
  FedPaths& operator=(const FedPaths&) = delete;
  ~FedPaths();

  // Outside a run, these add nothing and find nothing.
  static void Add(const Tensor& fed);
  static bool Has(std::string_view path);

 private:
  mutable std::span<const Tensor* const> unread_;
  mutable std::set<std::string, std::less<>> paths_;
  FedPaths* outer_;
};

}  // namespace tenon
