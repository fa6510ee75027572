#pragma once

#include <memory>
#include <span>

#include "core/base/function_ref.h"
#include "core/eager/handle.h"
#include "core/graph/function.h"
#include "core/session/session.h"

namespace tenon::eager {

class Context;

// A function, with those that it calls, as the optimising engine runs it. It owns its compiled
// programs, frames and random streams. Safe to use from many threads.
class Callable : public std::enable_shared_from_this<Callable> {
 public:
  // `function` and all that it calls are in `library`. Throws if its signature and attributes do
  // not fit; faults in its body show at the first run.
  Callable(std::shared_ptr<Context> context, FunctionLibrary library, FunctionName function);
  ~Callable();

  const std::shared_ptr<Context>& context() const;
  const FunctionName& function() const;
  // Its functions() are the library, so Instantiate(graph(), function()) gives the body.
  const Graph& graph() const;
  // The flat inputs and outputs.
  const TypedOp& signature() const;

  // Lets the thread's recorder see the call. `outputs` has one place for each of the signature's.
  void Execute(Inputs inputs, std::span<Handle> outputs, const RunOptions& options = {});
  // The same, unrecorded. Every output has a new id.
  void Run(Inputs inputs, std::span<Handle> outputs, const RunOptions& options = {});

  // What another layer keeps with this function, such as its gradient functions. `make` runs once,
  // and its result must not own this object.
  std::shared_ptr<void> Attachment(FunctionRef<std::shared_ptr<void>()> make);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::eager
