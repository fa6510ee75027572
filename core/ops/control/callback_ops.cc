// The op that calls a function of the host program. It can be built but not imported, so no file
// can make a program call its own functions.

#include <map>
#include <mutex>

#include "core/ops/control/callbacks.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Callback>> callbacks;
};

// Never destroyed: at exit, the users' code that frees an entry may be gone.
Registry& TheRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

std::shared_ptr<const Callback> FindCallback(const std::string& name) {
  const std::lock_guard lock(TheRegistry().mutex);
  const auto found = TheRegistry().callbacks.find(name);
  if (found == TheRegistry().callbacks.end()) {
    Fail(Code::kNotFound, "no callback is registered as '", name, "'");
  }
  return found->second;
}

void CallbackShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, Shape::UnknownRank());
}

Kernel CallbackCpu(const BindContext& c) {
  return [name = std::string(c.attrs().String("token"))](Step& s) {
    std::vector<Tensor> inputs;
    inputs.reserve(s.num_inputs());
    for (int i = 0; i < s.num_inputs(); ++i) inputs.push_back(s.Take(i));
    std::vector<Tensor> outputs(s.num_outputs());
    (*FindCallback(name))(std::move(inputs), outputs);
    for (int i = 0; i < s.num_outputs(); ++i) {
      Require(static_cast<bool>(outputs[i]), "the callback gave no output ", i);
      s.SetOutput(i, std::move(outputs[i]));
    }
  };
}

constexpr OpSpec kOps[] = {
    // The callback may assign to any variable.
    {.signature = "_Callback(input: Tin) -> (output: Tout)",
     .attrs = "token: string; Tin: list(type) >= 0; Tout: list(type) >= 0",
     .shape = CallbackShape,
     .cpu = CallbackCpu,
     .effect = Effect::kWritesVariables,
     .kept_inputs = "input"},
};

}  // namespace

void SetCallback(const std::string& name, Callback callback) {
  // The old entry is freed after unlocking, since that runs the user's code.
  auto entry = callback ? std::make_shared<const Callback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(TheRegistry().mutex);
  auto& callbacks = TheRegistry().callbacks;
  callbacks[name].swap(entry);
  if (callbacks[name] == nullptr) callbacks.erase(name);
}

OpList CallbackOps() { return kOps; }

}  // namespace tenon
