#include "core/autodiff/job.h"

#include <algorithm>

namespace tenon::autodiff {
namespace {

// Bounds the native stack, as in lowering.
constexpr size_t kMaxFunctionDepth = 100;

}  // namespace

Job::Job(Graph& graph) : lock_(graph.mutex()) { transaction_.emplace(graph); }

void Job::Commit() {
  if (transaction_) transaction_->Commit();
  transaction_.reset();
}

void Job::CallOut(FunctionRef<void()> user_code) {
  if (!lock_.owns_lock()) return user_code();
  Commit();
  lock_.unlock();
  try {
    user_code();
  } catch (...) {
    lock_.lock();
    throw;
  }
  lock_.lock();
}

Job::Nesting::Nesting(Job& job, const std::string& function) : job_(job) {
  if (std::ranges::count(job.functions_, function) > 0) {
    Fail(Code::kUnimplemented, "the gradient of the recursive function '", function,
         "' is not supported");
  }
  if (job.functions_.size() >= kMaxFunctionDepth) {
    Fail(Code::kResourceExhausted, "functions are nested more than ", kMaxFunctionDepth, " deep");
  }
  job.functions_.push_back(function);
}

}  // namespace tenon::autodiff
