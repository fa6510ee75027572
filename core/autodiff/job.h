#pragma once

#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "core/base/function_ref.h"
#include "core/graph/build.h"

namespace tenon::autodiff {

// One request for gradients, with all the function bodies that it leads into.
class Job {
 public:
  // For work on graphs that nobody else can see.
  Job() = default;
  // Locks the graph. Unless Commit() is called, every change to it is undone at the end.
  explicit Job(Graph& graph);

  void Commit();

  // Runs a user's code with the graph unlocked. It may see the changes so far, so they stay.
  void CallOut(FunctionRef<void()> user_code);

  // Counts how deep in functions the job is. Throws if they recurse.
  class Nesting {
   public:
    Nesting(Job& job, const std::string& function);
    ~Nesting() { job_.functions_.pop_back(); }

   private:
    Job& job_;
  };

 private:
  std::unique_lock<std::shared_mutex> lock_;
  std::optional<GraphTransaction> transaction_;
  std::vector<std::string> functions_;
};

}  // namespace tenon::autodiff
