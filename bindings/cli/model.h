// A SavedModel or a frozen graph, which the command treats as having one signature.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bindings/cli/commands.h"
#include "bindings/cli/support.h"

namespace tenon::cli {

using NamedTensors = std::map<std::string, Owned<TF_Tensor>>;

std::vector<const TN_TensorInfo*> InputsOf(const TN_Signature* signature);
std::vector<const TN_TensorInfo*> OutputsOf(const TN_Signature* signature);

struct MetaGraph {
  std::optional<std::vector<std::string>> tags;  // A frozen graph has none.
  Owned<TN_Signatures> owner;
  std::vector<const TN_Signature*> signatures;
};

// The MetaGraphs and signatures that the options pick, by default all. It reads no weights.
std::vector<MetaGraph> Inspect(const Options& options);

// A model that is ready to run the one signature that the options pick.
class Model {
 public:
  explicit Model(const Options& options);

  const TN_Signature* signature() const { return signature_; }
  const std::vector<std::string>& output_names() const { return output_names_; }
  // Throws, listing the inputs that there are.
  const TN_TensorInfo& FindInput(const std::string& name) const;

  // Borrows the tensors for the runs that follow.
  void SetInputs(const NamedTensors& inputs);
  TF_Code last_code() const { return TF_GetCode(status_); }
  // Whether that output alone can be computed from those inputs.
  bool CanCompute(const std::string& output);
  // Returns a tensor for each of output_names(), which last until the next run.
  std::vector<Owned<TF_Tensor>>& Run(const TN_RunOptions* options = nullptr);

 private:
  Status status_;
  Owned<TF_Session> session_;
  Owned<TN_Signatures> inferred_;
  const TN_Signature* signature_ = nullptr;
  std::vector<std::string> output_names_;

  // Kept between runs, so that a benchmark times the library alone.
  std::vector<const char*> input_name_pointers_;
  std::vector<const char*> output_name_pointers_;
  std::vector<TF_Tensor*> input_values_;
  std::vector<TF_Tensor*> output_values_;
  std::vector<Owned<TF_Tensor>> results_;
};

}  // namespace tenon::cli
