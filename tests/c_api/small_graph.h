// Short ways to write the graphs and functions that tests run.
#pragma once

#include <functional>

#include "tests/c_api/support.h"

namespace tenon::testing {

using Outputs = std::vector<TF_Output>;
using SharedFunction = std::shared_ptr<TF_Function>;

class SmallGraph {
 public:
  using Describe = std::function<void(TF_OperationDescription*)>;

  SmallGraph() : owned_(TF_NewGraph()), graph_(owned_.get()) {}
  explicit SmallGraph(TF_Graph* borrowed) : graph_(borrowed) {}

  TF_Graph* get() const { return graph_; }
  void Delete() { owned_.reset(); }

  // The first node of a type is named after it, and the later ones "Type_1" and so on.
  TF_Output Op(const std::string& type, const Outputs& inputs, const Describe& describe = {}) {
    std::string name = type;
    for (int i = 1; TF_GraphOperationByName(graph_, name.c_str()) != nullptr; ++i) {
      name = type + "_" + std::to_string(i);
    }
    TF_OperationDescription* description = TF_NewOperation(graph_, type.c_str(), name.c_str());
    for (const TF_Output& input : inputs) TF_AddInput(description, input);
    if (describe) describe(description);
    TF_Operation* oper = TF_FinishOperation(description, status_);
    status_.RequireOk();
    return {oper, 0};
  }

  TF_Output Typed(const std::string& type, const Outputs& inputs, TF_DataType dtype = TF_FLOAT) {
    return Op(type, inputs, [&](auto* d) { TF_SetAttrType(d, "dtype", dtype); });
  }
  TF_Output Placeholder(TF_DataType dtype = TF_FLOAT) { return Typed("Placeholder", {}, dtype); }
  TF_Output Const(float value) {
    return Op("Const", {}, [&](auto* d) {
      TF_SetAttrType(d, "dtype", TF_FLOAT);
      TF_SetAttrTensor(d, "value", FloatTensor({}, {value}).get(), status_);
    });
  }
  TF_Output Variable() {
    return Op("VarHandleOp", {}, [](auto* d) {
      TF_SetAttrType(d, "dtype", TF_FLOAT);
      TF_SetAttrShape(d, "shape", nullptr, -1);
    });
  }
  TF_Output Read(TF_Output variable, TF_Output after = {}) {
    return Op("ReadVariableOp", {variable}, [&](auto* d) {
      TF_SetAttrType(d, "dtype", TF_FLOAT);
      if (after.oper != nullptr) TF_AddControlInput(d, after.oper);
    });
  }

  // A version 1 loop that adds `step` to 0 until it reaches `limit`.
  TF_Output CountUpTo(TF_Output limit, TF_Output step) {
    Outputs values = {Const(0), limit, step};
    TF_WhileParams loop = TF_NewWhile(graph_, values.data(), 3, status_);
    status_.RequireOk();
    loop.name = "loop";
    loop.cond_output =
        SmallGraph(loop.cond_graph).Op("Less", {loop.cond_inputs[0], loop.cond_inputs[1]});
    std::copy_n(loop.body_inputs, 3, loop.body_outputs);
    loop.body_outputs[0] =
        SmallGraph(loop.body_graph).Op("AddV2", {loop.body_inputs[0], loop.body_inputs[2]});
    TF_FinishWhile(&loop, status_, values.data());
    status_.RequireOk();
    return values[0];
  }

  SharedFunction ToFunction(const char* name, const Outputs& inputs, const Outputs& outputs) const {
    TF_Function* function =
        TF_GraphToFunction(graph_, name, 0, -1, nullptr, inputs.size(), inputs.data(),
                           outputs.size(), outputs.data(), nullptr, nullptr, nullptr, status_);
    status_.RequireOk();
    return {function, TF_DeleteFunction};
  }

 private:
  Owned<TF_Graph> owned_;
  TF_Graph* graph_;
  Status status_;
};

}  // namespace tenon::testing
