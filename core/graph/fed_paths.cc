#include "core/graph/fed_paths.h"

#include <climits>
#include <utility>

namespace tenon {
namespace {

thread_local FedPaths* current = nullptr;

}  // namespace

FedPaths::FedPaths(std::span<const Tensor* const> feeds)
    : unread_(feeds), outer_(std::exchange(current, this)) {}

FedPaths::~FedPaths() { current = outer_; }

void FedPaths::Add(const Tensor& fed) {
  if (current == nullptr || fed.dtype() != DType::kString) return;
  for (const TString& text : fed.values<TString>()) {
    if (!text.empty() && text.size() < PATH_MAX) current->paths_.emplace(text.view());
  }
}

bool FedPaths::Has(std::string_view path) {
  if (current == nullptr) return false;
  for (const Tensor* fed : std::exchange(current->unread_, {})) Add(*fed);
  return current->paths_.contains(path);
}

}  // namespace tenon
