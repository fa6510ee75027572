#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/base/function_ref.h"
#include "core/graph/function.h"

namespace tenon::autodiff {

std::shared_ptr<const void> FindOrDerive(const Graph& owner,
                                         std::span<const FunctionName> functions, std::string key,
                                         FunctionRef<std::shared_ptr<const void>()> derive);

// What `derive` makes from functions of `owner`. It is kept under `key` for as long as the first of
// them lives. Safe from many threads, of which several may derive at once.
template <typename T>
std::shared_ptr<const T> Cached(const Graph& owner, std::span<const FunctionName> functions,
                                std::string key, FunctionRef<T()> derive) {
  return std::static_pointer_cast<const T>(FindOrDerive(
      owner, functions, std::move(key), [&] { return std::make_shared<const T>(derive()); }));
}

// Parts of keys.
std::string KeyOf(const std::vector<bool>& flags);
std::string KeyOf(std::span<const TensorFacts> facts);

}  // namespace tenon::autodiff
