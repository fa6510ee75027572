#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/function_ref.h"
#include "core/base/tensor.h"

namespace tenon {

class Attrs;

// The state that one session keeps between runs. Safe to use from many threads.
class Resources {
 public:
  Resources();
  ~Resources();

  // The resource that a node's `container` and `shared_name` attributes name, which `make` creates
  // at first. Without a shared name it is `node_name`'s own. As in TensorFlow, resources of
  // different kinds may share a name. An anonymous name gives a new resource each time.
  ObjectRef Shared(std::string_view kind, const Attrs& attrs, std::string_view node_name,
                   FunctionRef<ObjectRef(const std::string& name)> make);
  static bool IsAnonymous(const Attrs& attrs);

  // See BindContext.
  std::shared_ptr<void> NodeState(std::string_view node_name,
                                  FunctionRef<std::shared_ptr<void>()> make);
  // Drops the state of the nodes whose names start with `prefix`.
  void ForgetNodeStates(std::string_view prefix);
  std::shared_ptr<const void> Derived(const Tensor& source, std::string_view layout,
                                      FunctionRef<std::shared_ptr<const void>()> make);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
