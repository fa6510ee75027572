#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/eager/handle.h"
#include "core/graph/graph.h"
#include "core/session/session.h"

namespace tenon::eager {

// What eager ops share: functions by name, named resources, random streams and cached kernels.
// Safe to use from many threads.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const OpTable& ops, const SessionOptions& options);
  ~Context();

  const OpTable& ops() const;

  // Runs an op or a named function, and lets the thread's recorder see it. Type and length
  // attributes that are missing follow from the inputs.
  std::vector<Handle> Execute(std::string_view name, const Attrs& attrs, Inputs inputs);

  // Also starts every seeded random stream again.
  void ClearCaches();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::eager
